"""The part of `score` that asks for second opinions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from oodguard._cli.options import log_command
from oodguard._cli.output import note
from oodguard._cli.target_options import print_cost, say_why_it_stopped
from oodguard._core.scored import Scored
from oodguard._core.workspace import Workspace
from oodguard._evals.opinions.on_request import cost_of_opinions, with_opinions
from oodguard._evals.targets.opening import NamedTarget, find_target, open_runner
from oodguard._evals.targets.runner import Runner
from oodguard._scoring.assessing import risk_model_for
from oodguard._scoring.opinion import SecondOpinion


@dataclass
class Asker:
    workspace: Workspace
    target: NamedTarget
    runner: Runner
    compared: int = 0
    disagreed: int = 0
    problems: Counter[str] = field(default_factory=Counter)

    def print_cost(self, rows: Iterable[Scored], *, as_json: bool) -> None:
        cost = cost_of_opinions(self.runner, rows)
        print_cost(self.workspace, self.target, cost, as_json=as_json)

    def ask(
        self, app: str, version: int, rows: Iterable[Scored]
    ) -> Iterator[tuple[Scored, SecondOpinion]]:
        log_command("score", app=app, target=self.target.shown_name)
        model = risk_model_for(self.workspace, app, version)
        for scored, opinion in with_opinions(self.workspace, self.runner, rows, model):
            self.problems.update(filter(None, [opinion.problem]))
            self.compared += not opinion.problem
            self.disagreed += opinion.disagrees
            yield scored, opinion

    def sum_up(self) -> None:
        note(
            f"{self.target.shown_name} disagrees with {self.disagreed:,} of the {self.compared:,} "
            f"answers that could be compared; {self.runner.sent:,} calls went to it."
        )
        say_why_it_stopped(
            self.runner, self.problems, of_use=bool(self.compared) or not self.problems
        )


@contextmanager
def open_asker(
    workspace: Workspace, name: str, flags: Mapping[str, Any], *, fresh: bool
) -> Iterator[Asker]:
    target = find_target(workspace, name, **flags)
    with open_runner(workspace, target, fresh=fresh) as runner:
        yield Asker(workspace, target, runner)
