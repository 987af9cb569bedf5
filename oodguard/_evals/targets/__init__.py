"""The models that probes and audits call. `opening` is the way in."""
