"""Everything that calls a model: probes and audits, and the targets that they ask."""
