"""Why nothing is arriving. A check is a function in `findings.Check`, listed in `examine`."""
