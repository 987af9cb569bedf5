"""Real frameworks against a model on loopback. Their telemetry goes off before any is imported."""

import os

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", DO_NOT_TRACK="1")
