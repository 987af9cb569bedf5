"""One module to a page. Each has a `PAGE`, and is found by being here."""
