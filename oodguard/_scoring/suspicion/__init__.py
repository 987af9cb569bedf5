"""Suspicion: a ranking of likely wrong answers that needs no verdicts.

It is a sum on the scale of log odds, about 0 for an app's average call. Nothing calibrates it.
"""
