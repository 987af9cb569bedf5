"""One reader for each way of writing a model call into a span. `registry` lists them."""
