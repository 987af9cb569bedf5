"""The models that probes and audits call."""
