"""The database itself, and the tables that belong to no feature."""
