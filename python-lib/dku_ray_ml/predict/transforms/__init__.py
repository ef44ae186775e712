"""Each way in which columns become features."""
