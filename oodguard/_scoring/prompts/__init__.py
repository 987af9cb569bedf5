"""Finding what a prompt asks, among its template and its documents. Pure."""
