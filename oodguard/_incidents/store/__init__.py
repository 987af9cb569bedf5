"""Incidents, deploy markers and the outbox."""
