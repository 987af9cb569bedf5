"""What every perturbation is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Literal

from oodguard._core.settings.probes import Aim
from oodguard._evals.targets.calls import TargetCall
from oodguard._trace.payloads.draft import Reply

Family = Literal["noise", "form", "reasoning", "context"]


@dataclass(frozen=True, slots=True)
class Original:
    """What is to be changed, and how strongly."""

    call: TargetCall
    reasoning: str | None = None
    context: str | None = None
    """As it stands in the call's prompt or system prompt."""
    other_contexts: Sequence[str] = ()
    noise_rate: float = 0.1
    noise_aim: Aim = "all"


@dataclass(frozen=True, slots=True)
class Variant:
    call: TargetCall
    detail: str = ""
    """Tells apart the variants of one kind. It holds nothing of the user's."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Where options were reordered: the label that each new label had before."""
    follow_up: Callable[[Reply], TargetCall | None] | None = None
    """If given, `call` only prepares: this makes the real call from its reply, or gives up."""


@dataclass(frozen=True, slots=True)
class Perturbation:
    kind: str
    family: Family
    vary: Callable[[Original, Random], Sequence[Variant]]
    """Makes the variants. There are none where it does not apply, and none is unchanged."""
