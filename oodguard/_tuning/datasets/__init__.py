"""Exports for training and for audits, made from stored verdicts."""
