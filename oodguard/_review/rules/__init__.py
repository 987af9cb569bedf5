"""Which traces are reviewed, which verdict holds, and how many traces it stands for. Pure."""
