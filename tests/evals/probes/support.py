"""An app whose worker probes a model that adds up."""

import re
from datetime import UTC, datetime, timedelta
from itertools import count

from tests import seams, traffic

NOW = datetime.now(UTC).replace(hour=0, minute=30)


class Model:
    """Adds up, but guesses at anything odd."""

    def __init__(self):
        self.offset, self.error, self.prompts, self._guesses = 0, None, [], count(1)
        self.guess = "MARKER"

    def __call__(self, prompt):
        self.prompts.append(prompt)
        if self.error:
            raise self.error
        if "☃" in prompt:
            return f"{self.guess}{next(self._guesses)}"
        return str(sum(map(int, re.findall(r"\d+", prompt))) + self.offset)


model = Model()


def set_up(workspace, daily_calls=2_000, **settings):
    model.__init__()
    target = {"type": "python", "function": f"{__name__}:model", "daily_calls": daily_calls}
    usual = {
        "repeats": 2,
        "kinds": ("wrapping",),
        "baseline_rows": 20,
        "daily_set": 0,
        "sample_rate": 0,
    }
    chosen = {"apps": {"default": "t"}} | usual | settings
    seams.configure(workspace, targets={"t": target}, probes=chosen)
    traffic.fit(workspace)


def work(workspace, days=0):
    seams.probe(workspace, NOW + timedelta(days=days))


def arrive(workspace, arriving):
    traffic.store(workspace, arriving)
    seams.score(workspace)
