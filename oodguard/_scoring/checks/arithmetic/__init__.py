"""Reading and recomputing the arithmetic in prose, exactly and in bounded time."""
