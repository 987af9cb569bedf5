"""The built-in connectors. Use them by entry-point name: their modules are private."""
