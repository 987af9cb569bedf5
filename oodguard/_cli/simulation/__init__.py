"""Simulated traffic for the demo."""
