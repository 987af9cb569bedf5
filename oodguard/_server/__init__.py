"""What keeps running: the HTTP API, the worker and the dashboard."""
