"""Probe results, and the daily set."""
