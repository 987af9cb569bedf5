"""Asking a target again: by hand, in the worker, and each day for a fixed set of prompts."""
