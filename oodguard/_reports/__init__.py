"""The weekly report: what it holds, and how it is rendered."""
