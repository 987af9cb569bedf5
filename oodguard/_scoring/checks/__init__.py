"""Plain facts about a trace. They feed risk and the review queue, never the flag."""
