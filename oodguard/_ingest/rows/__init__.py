"""From a record to its traces, by the usual names of columns or by a format. It knows no store."""
