"""Tests of a window of traffic against a baseline. Pure."""
