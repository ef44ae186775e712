"""A job's use of Ray: actors, placement, packages, and its tie to the submitter."""
