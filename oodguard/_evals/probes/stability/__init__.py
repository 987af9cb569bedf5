"""What to ask again, and what the answers show. Pure.

`probing.probe` is the way in. `plan` lists a trace's calls from the perturbations, the caller
makes them, and `judging` compares the answers. `axis` calibrates the results on the baseline.
"""
