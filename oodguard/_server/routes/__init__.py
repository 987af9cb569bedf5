"""One router a file. `api.py` lists them."""
