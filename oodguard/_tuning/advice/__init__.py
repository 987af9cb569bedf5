"""Advice from stored verdicts."""
