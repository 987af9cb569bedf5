"""How well generic reasoning is told from reasoning that uses its context, and its monitor."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.data import rows
from benchmarks.profiles import FORMS, LANGUAGES, profiled
from benchmarks.table import Row, print_table
from oodguard._drift.monitors.base import Monitor, State
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._drift.monitors.registry import monitors
from oodguard._scoring.measures.table import Table
from oodguard._scoring.text.context_use import Contexts
from oodguard._trace.records import Trace
from tests.drift.monitors import synthetic

_BAR = 0.9
_ENTRY = monitors()["generic"]
_MONTH, _STEP = 1_000_000, 100_000
_BASELINES = 25


@dataclass(frozen=True)
class Separation:
    auroc: float
    """A trace that cannot be measured ranks as if it were at the level of chance."""
    false_alarms: float
    caught: float

    @classmethod
    def of(cls, known: Contexts, using: Sequence[Trace], others: Sequence[Trace]) -> "Separation":
        uses = [known.use(trace) for trace in (*using, *others)]
        truth = np.arange(len(uses)) < len(using)
        generic = np.array([bool(use and use.generic) for use in uses])
        auroc = roc_auc_score(truth, [use.lift if use else 0 for use in uses])
        return cls(auroc, generic[truth].mean(), generic[~truth].mean())

    def row(self, name: str, *, barred: bool = True) -> Row:
        figure = f"{self.auroc:.3f}; {self.false_alarms:.1%}; {self.caught:.0%}"
        return Row(name, figure, f">= {_BAR}", self.auroc >= _BAR) if barred else Row(name, figure)


def swapped(traces: Sequence[Trace]) -> list[Trace]:
    """Each with the context of the one before it, unless that is its own."""
    pairs = zip(traces, (traces[-1], *traces), strict=False)
    return [replace(a, context=b.context) for a, b in pairs if a.context != b.context]


def problems_as_contexts(
    recorded: Sequence[dict[str, str]], rng: Random
) -> tuple[Contexts, list[Trace]]:
    """The contexts of a third of the problems, and the traces of the others."""
    problems = sorted({row["prompt"] for row in recorded})
    usual = rng.sample(problems, len(problems) // 3)
    seen = set(usual)
    traces = [
        Trace(prompt="Please help.", context=row["prompt"], reasoning=row["reasoning"])
        for row in recorded
        if row["reasoning"] and row["prompt"] not in seen
    ]
    return Contexts.of(usual), rng.sample(traces, len(traces))


def on_zeroeval() -> Iterator[Row]:
    for task in (None, "gsm", "math-l5", "crux"):
        recorded = [row for row in rows("zeroeval") if task in (None, row["task"])]
        known, traces = problems_as_contexts(recorded, Random(0))
        start, others = time.process_time(), swapped(traces)
        found = Separation.of(known, traces, others)
        each = (time.process_time() - start) / (len(traces) + len(others))
        yield found.row(f"{f'within {task}' if task else 'all tasks'}, {len(traces):,} traces")
        if not task:
            yield Separation.of(Contexts(), traces, others).row("all tasks, with no baseline")
            yield Row("time for one trace", f"{each * 1e6:.0f} µs")


def on_profiles(language: str, count: int = 300) -> tuple[Separation, Separation]:
    """Against the same reasoning under another's profile, and against generic reasoning."""
    rng, by_form = Random(0), []
    for form in FORMS:
        usual, using, generic = (
            [profiled(language, form, rng, uses=rng.randint(*span)) for _ in range(count)]
            for span in ((1, 3), (1, 3), (0, 0))
        )
        known = Contexts.of(trace.context for trace in usual)
        by_form.append([Separation.of(known, using, each) for each in (swapped(using), generic)])
    worst = [min(found, key=lambda each: each.auroc) for found in zip(*by_form, strict=True)]
    return worst[0], worst[1]


def _at_rate(calls: Observations, rate: float, rng: np.random.Generator) -> Observations:
    generic = (rng.random(len(calls)) < rate).astype(np.float64)
    return replace(calls, columns=Table({"reasoning_generic": generic}, np.arange(len(calls))))


def _monitor(size: int, rate: float, rng: np.random.Generator) -> Monitor:
    return _ENTRY.build(Usual(_at_rate(synthetic.usual(size).seen, rate, rng), np.arange(size)))


def _openings(monitor: Monitor, state: State, calls: Observations) -> list[int]:
    rarity = np.full(len(calls), np.log(_MONTH / _ENTRY.share))
    findings = monitor.update(state, calls, np.ones(len(calls), np.bool_), rarity)
    return [finding.row for finding in findings if finding.onset_row]


def on_streams() -> Iterator[Row]:
    """Each month is of a million calls, against a baseline of its own."""
    rng, calls = np.random.default_rng(0), synthetic.usual(_STEP).seen
    false = months = 0
    for rate, raised in ((0.01, 0.3), (0.01, 1.0), (0.2, 0.7), (0.6, 1.0)):
        for size in (100, 1_000):
            delays = []
            for _ in range(_BASELINES):
                monitor, state = _monitor(size, rate, rng), State()
                for _ in range(_MONTH // _STEP):
                    false += len(_openings(monitor, state, _at_rate(calls, rate, rng)))
                months += 1
                delays += _openings(monitor, {}, _at_rate(calls[:5_000], raised, rng))[:1]
            delay = f"{np.median(delays):.0f} calls" if delays else "never"
            name = f"{rate:.0%} to {raised:.0%} generic, baseline of {size:,}"
            yield Row(name, f"{len(delays)} of {_BASELINES} found; median {delay}")
    allowed = _ENTRY.share * months
    yield Row(
        f"false incidents in {months} months", str(false), f"<= {allowed:g}", false <= allowed
    )


def main() -> None:
    columns = "AUROC; generic with its own context; generic with another's"
    print_table(f"zeroeval's problems as contexts ({columns})", on_zeroeval())
    found = {language: on_profiles(language) for language in LANGUAGES}
    print_table(
        f"Generated profiles, in the worst of three forms ({columns})",
        [pair[0].row(language) for language, pair in found.items()],
    )
    print_table(
        "The same, against reasoning that only echoes the prompt and the profile's keys",
        [pair[1].row(language) for language, pair in found.items()],
    )
    print_table("The monitor", on_streams())


if __name__ == "__main__":
    main()
