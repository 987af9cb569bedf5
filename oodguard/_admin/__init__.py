"""Running an installation: its health, erasure, retention, backups, accounts and tokens."""
