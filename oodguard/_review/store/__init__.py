"""The queue, verdicts, their totals and risk models."""
