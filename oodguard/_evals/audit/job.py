"""What an audit is asked to do. Contradictory requests are refused here, before any call."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from oodguard._core.workspace import Workspace
from oodguard._evals.audit.marking.judgement import Limits
from oodguard._evals.audit.marking.plan import Plan, Question, questions_for
from oodguard._evals.audit.marking.rows import Dataset
from oodguard._evals.audit.marking.styles import Prompting
from oodguard._evals.targets.calls import TargetCall
from oodguard._evals.targets.opening import NamedTarget, find_target
from oodguard._trace.errors import InputError


@dataclass(frozen=True, slots=True)
class Side:
    """The target under audit, or the reference that it is compared with."""

    target: NamedTarget
    prompting: Prompting


@dataclass(frozen=True, kw_only=True)
class Audit:
    dataset: Dataset
    sides: Sequence[Side]
    """The target, then the reference if there is one."""
    plan: Plan
    limits: Limits
    """As the user gave them, without the defaults."""
    release: str | None = None
    """Names the build. Without a name, replies are cached only until a run has finished."""
    fresh: bool = False
    examples: int
    """How many faulty replies of each kind the result may quote."""

    def __post_init__(self) -> None:
        self._refuse_unmeasured_limits()
        first, *others = zip((side.target.settings for side in self.sides), self.calls, strict=True)
        if first in others:
            raise InputError(
                "Both sides would get the same calls. Give the reference another target, model, "
                "template or system prompt."
            )

    @cached_property
    def questions(self) -> list[Question]:
        return questions_for(self.dataset.rows, self.plan)

    @cached_property
    def calls(self) -> list[list[TargetCall]]:
        """For each side, the call that puts each question."""
        return [[each.call(side.prompting) for each in self.questions] for side in self.sides]

    def _refuse_unmeasured_limits(self) -> None:
        """Otherwise a deploy would pass on a limit that was never checked."""
        if len(self.sides) == 1 and self.limits.max_regression is not None:
            raise InputError("--max-regression compares with a reference. Name one with --against.")
        families = {each.change.family for each in self.questions if each.change}
        for flag, family, limit in (
            ("--max-format-drop", "form", self.limits.max_format_drop),
            ("--max-noise-drop", "noise", self.limits.max_noise_drop),
        ):
            if limit is not None and family not in families:
                raise InputError(
                    f"{flag} cannot be checked, because no row gets a change of {family}. "
                    f"Add {family} to --kinds, keep --format-rows above 0, or drop the limit."
                )


def find_reference(
    workspace: Workspace,
    target: str,
    against: str | None,
    against_model: str | None,
    **target_flags: Any,
) -> NamedTarget:
    """The reference is like the target in all that `against` and `against_model` leave open."""
    flags = dict(target_flags)
    if against is not None:
        flags["key_env"] = None  # The target's key must not go to another server.
        if not against.startswith(("http:", "https:")):
            flags["model"] = None  # Every name but a bare URL brings its own model.
    flags["model"] = against_model or flags.get("model")
    return find_target(workspace, target if against is None else against, **flags)
