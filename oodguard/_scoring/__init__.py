"""Fits baselines, and assesses traces against them.

`baselines` fits, stores and loads them, and `assessing` scores with them. The statistics start at
`conformal.fitting` and `conformal.baseline`.
"""
