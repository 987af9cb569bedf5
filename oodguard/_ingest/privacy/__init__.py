"""What may be stored of a text. Pure."""
