"""Redacts and stores each trace once.

`ingest` (files and connectors), `receiving` and `tracing` (HTTP) and `spool` (the SDK) all end in
`intake`, the one door to the store. On the way there, `files` reads records, and `rows` makes
traces of them.
"""
