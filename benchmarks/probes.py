"""Whether the probe axis tells wrong answers from right ones, and how the daily set behaves.

The target is a replay of math_8samples: a trace's repeats are other samples of its problem.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from random import Random
from statistics import fmean

from sklearn.metrics import roc_auc_score

from benchmarks.data import cached_embedder, rows
from benchmarks.table import Row, print_table
from oodguard._core.settings.probes import ProbeSettings
from oodguard._drift.monitors.registry import DAILY_SET_SHARE
from oodguard._evals.probes.stability.agreement import Agreement, Same
from oodguard._evals.probes.stability.axis import ProbeAxis
from oodguard._evals.probes.stability.probing import ProbePlan, probe
from oodguard._evals.probes.stability.swap import (
    DAILY_REPLIES,
    FIRST_REPLIES,
    compare_days,
    daily_level,
)
from oodguard._evals.targets.calls import TargetCall
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Trace

DEFAULTS = ProbeSettings.model_validate({})
DRAWS = 5
QUIET_DAYS = 300
CHANGED_DAYS = 50

Problem = list[Trace]


def problems() -> list[Problem]:
    grouped = defaultdict(list)
    for row in rows("math_8samples"):
        grouped[row["qid"]].append(Trace.from_dict(row))
    return list(grouped.values())


def as_reply(trace: Trace) -> Reply:
    return Reply(trace.reasoning, "raw", trace.answer or "")


def auroc(samples: list[Problem], repeats: int, same: Same, rng: Random) -> float:
    """Each half of the problems is scored against baseline rows from the other half."""
    others = {
        trace.id: rng.sample([each for each in problem if each is not trace], len(problem) - 1)
        for problem in samples
        for trace in problem
    }

    def replay(calls: Sequence[TargetCall]) -> list[Reply]:
        return [as_reply(others[c.owner.trace_id][c.repeat]) for c in calls if c.owner]

    shuffled = rng.sample(samples, len(samples))
    halves = [[trace for problem in shuffled[half::2] for trace in problem] for half in (0, 1)]
    results = [probe(half, replay, ProbePlan(repeats), same) for half in halves]
    wrong, scores = [], []
    for traces, own, usual in zip(halves, results, reversed(results), strict=True):
        axis = ProbeAxis.of(r.measures for r in rng.sample(usual, DEFAULTS.baseline_rows))
        assert axis
        for trace, result in zip(traces, own, strict=True):
            wrong.append(not trace.correct)
            scores.append(scored.score if (scored := axis.score(result)) else 0)
    return float(roc_auc_score(wrong, scores))


def daily_p_value(
    samples: list[Problem], change: Callable[[Reply], Reply], same: Same, rng: Random
) -> float:
    groups = []
    for problem in rng.sample(samples, DEFAULTS.daily_set):
        replies = [as_reply(each) for each in rng.sample(problem, FIRST_REPLIES + DAILY_REPLIES)]
        groups.append((replies[:FIRST_REPLIES], [*map(change, replies[FIRST_REPLIES:])]))
    return compare_days(groups, same).p_value


def measure() -> Iterator[Row]:
    samples, rng = problems(), Random(0)
    same = lru_cache(maxsize=None)(Agreement(lru_cache(cached_embedder)))
    for repeats in (1, 2, 4):
        found = [auroc(samples, repeats, same, rng) for _ in range(DRAWS)]
        figure = f"{fmean(found):.3f} ({min(found):.3f} to {max(found):.3f})"
        bar = (">= 0.86", fmean(found) >= 0.86) if repeats == 4 else ("", None)
        yield Row(f"AUROC of the probe axis for wrong answers, repeats = {repeats}", figure, *bar)

    level = daily_level(DAILY_SET_SHARE)
    quiet = [daily_p_value(samples, lambda reply: reply, same, rng) for _ in range(QUIET_DAYS)]
    low = fmean(p <= 0.05 for p in quiet)
    yield Row("Daily set, same model: days with p <= 0.05", f"{low:.1%}", "<= 5%", low <= 0.05)
    opened = sum(p <= level for p in quiet)
    yield Row("Daily set, same model: incidents", f"{opened} in {QUIET_DAYS} days")

    def shorter(reply: Reply) -> Reply:
        words = (reply.reasoning or "").split()
        return reply._replace(reasoning=" ".join(words[: len(words) * 3 // 4]))

    def wrong_at_times(reply: Reply) -> Reply:
        return reply._replace(answer=str(rng.randrange(10**6))) if rng.random() < 0.4 else reply

    changes = {"reasoning a quarter shorter": shorter, "40% of answers replaced": wrong_at_times}
    for name, change in changes.items():
        days = [daily_p_value(samples, change, same, rng) <= level for _ in range(CHANGED_DAYS)]
        yield Row(f"Daily set, {name}: caught on the first day", f"{fmean(days):.0%}")


def main() -> None:
    print_table("Probes", measure())


if __name__ == "__main__":
    main()
