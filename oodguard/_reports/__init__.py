"""The weekly report. `writing` gathers the `sections`, and `sending` keeps and sends it."""
