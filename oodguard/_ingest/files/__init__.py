"""From a file of any kind to its records. It knows no store."""
