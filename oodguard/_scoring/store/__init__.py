"""Baselines, and each app's stream of assessments."""
