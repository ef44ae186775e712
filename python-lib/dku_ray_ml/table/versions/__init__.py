"""Which files, columns and partition values one version of a Delta or an Iceberg table has."""
