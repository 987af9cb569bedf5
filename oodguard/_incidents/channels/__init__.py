"""All outbound messages. One file for each service."""
