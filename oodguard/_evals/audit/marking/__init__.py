"""What an audit measures, and how it is judged. Pure.

`rows` samples the dataset and `plan` turns the rows into questions. `grading` marks each reply,
and the grades fill a `slices.Sheet`. `axes` groups the questions, `judgement` holds each group to
its limit, and `result` collects it all.

A *side* is the target (0) or the reference that it is compared with (1). A *unit* is a set of rows
that are not independent, such as one session's, and that count as one observation.
"""
