"""OpenTelemetry's spans, which the server receives and files hold."""
