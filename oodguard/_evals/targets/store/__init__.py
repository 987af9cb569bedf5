"""Targets' cached replies, and what each has been asked for."""
