"""Sequential tests on a scored stream. Pure.

`excess`, `style` and `mix` are the detectors, which know nothing of incidents. `registry` gives
them their parameters, and says what each signal means.
"""
