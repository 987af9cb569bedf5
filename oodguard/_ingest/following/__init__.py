"""The `follow` source, which shares its ids with `ingest` so that neither repeats the other."""
