"""Routed calls, and what the routers have learned."""
