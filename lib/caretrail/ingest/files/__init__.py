"""List the files that hold a table's rows."""
