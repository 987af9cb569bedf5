"""The gate before a deploy: what is measured, and how it is judged and certified. Pure."""
