"""The ways in which a call can be changed. `registry` lists them."""
