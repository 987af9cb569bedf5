"""Which questions an audit asks: each row as it is, and changed copies of some."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

from oodguard._evals.audit.marking.rows import Row
from oodguard._evals.audit.marking.styles import Prompting, Style
from oodguard._evals.probes.perturbations.base import Family, Original, Perturbation, Variant
from oodguard._evals.probes.perturbations.registry import PERTURBATIONS, chosen
from oodguard._evals.targets.calls import CALLS, TargetCall
from oodguard._trace.errors import InputError

# Of each row. All its copies are one observation, so more would cost calls and add little.
_FORM_COPIES = 2
_FAMILIES = ("noise", "form")


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    seed: int = 0
    repeats: int = 1
    """How often each row is asked as it is."""
    exact: bool = False
    """Whether only an exact match is a right answer."""
    format_rows: int = 100
    """How many rows also get changed copies."""
    kinds: tuple[str, ...] = _FAMILIES
    """Kinds or families of perturbation."""
    noise_rates: tuple[float, ...] = (0.05, 0.1, 0.2)
    styles: tuple[Style, ...] = (Style(),)
    """The limits apply to the first. The others are only compared with it."""

    def __post_init__(self) -> None:
        if not all(0 < rate <= 1 for rate in self.noise_rates):
            raise InputError("A rate of noise is a share of the words: above 0, and at most 1.")
        allowed = [each.kind for each in PERTURBATIONS.values() if each.family in _FAMILIES]
        known = ["all", "none", *_FAMILIES, *allowed]
        if unknown := [name for name in self.kinds if name not in known]:
            raise InputError(
                f"No change of format is called {unknown[0]!r}. Choose among: {', '.join(known)}."
            )

    @property
    def modes(self) -> list[str]:
        return [*dict.fromkeys(style.mode for style in self.styles if style.mode)]

    @property
    def personas(self) -> list[str]:
        return [*dict.fromkeys(style.persona for style in self.styles if style.persona)]

    def perturbations(self, family: Family) -> list[Perturbation]:
        return [each for each in chosen(self.kinds) if each.family == family]


@dataclass(frozen=True, slots=True)
class Change:
    """What makes a changed copy differ from its row."""

    kind: str
    family: Family
    variant: Variant
    rate: float = 0
    """For noise: the share of words changed."""


@dataclass(frozen=True, slots=True)
class Question:
    """One call to make of each side: a row, in a style, and maybe changed."""

    row: Row
    style: Style
    repeat: int = 0
    change: Change | None = None

    @property
    def prompt(self) -> str:
        return self.change.variant.call.prompt if self.change else self.row.trace.prompt

    def call(self, prompting: Prompting) -> TargetCall:
        call = self.style.apply(prompting.call(self.row.trace, self.row.key, self.prompt))
        return replace(call, repeat=self.repeat, needs_tools=self.row.expected.startswith(CALLS))


def questions_for(rows: Sequence[Row], plan: Plan) -> list[Question]:
    """Unchanged rows come first, since they matter most if the cap is reached."""
    unchanged = [
        Question(row, style, repeat)
        for repeat in range(plan.repeats)
        for row in rows
        for style in plan.styles
    ]
    usual = [row for row in rows if not row.shifted][: plan.format_rows]
    return unchanged + [
        Question(row, plan.styles[0], change=change)
        for row in usual
        for change in _changes(row, plan)
    ]


def _changes(row: Row, plan: Plan) -> Iterator[Change]:
    """A row's changed copies. They depend on no other row, so they stay cached as data grows."""
    subject = Original(TargetCall(row.trace.prompt))
    if kinds := plan.perturbations("noise"):
        for rate in plan.noise_rates:
            rng = Random(f"{plan.seed} {row.digest} {rate}")
            noise = rng.choice(kinds)
            for variant in noise.vary(replace(subject, noise_rate=rate), rng):
                yield Change(noise.kind, "noise", variant, rate)
    rng, forms = Random(f"{plan.seed} {row.digest}"), plan.perturbations("form")
    rng.shuffle(forms)
    applicable = [
        Change(form.kind, "form", variant) for form in forms for variant in form.vary(subject, rng)
    ]
    yield from applicable[:_FORM_COPIES]
