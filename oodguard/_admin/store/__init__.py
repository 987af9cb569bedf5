"""Accounts, tokens and the audit log, and the SQL that reaches into every feature's tables."""
