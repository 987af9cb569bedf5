"""The review queue, verdicts, risk and error rates.

`selection` fills the queue with *picks*, which are the riskiest *suspects* (traces that are flagged
or failed a check), and with a random *sample* of all traces. People judge them in `reviewing`, and
applications by `feedback`. `estimates` gets error rates from the verdicts, and `risk` a model.
A session is judged, queued and counted as one trace is: `counting` keeps that so.
"""
