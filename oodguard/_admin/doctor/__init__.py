"""Why nothing is arriving. A check is a function, a `checks.Check`, listed in `examine`."""
