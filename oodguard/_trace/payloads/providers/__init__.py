"""One module for each provider. Each has `read(fields, draft)`: see `reply.Provider`."""
