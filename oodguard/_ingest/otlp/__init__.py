"""From OpenTelemetry's spans and logs to model calls.

`wire` decodes an export, and `export` reads each span or log alone, by the `conventions`, into a
step. `assembly` makes calls of the steps, in whatever order they come: with the content of their
logs (`events`), once each (`layers`), and with what tools and retrievers gave them (`joining`).
"""
