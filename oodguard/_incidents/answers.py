"""Whether the answers suffer in an incident, as every screen and alert puts it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

Finding = Literal["worse", "no_sign", "unknown"]

FINDINGS: Mapping[Finding, str] = {
    "worse": "worse",
    "no_sign": "no sign of harm",
    "unknown": "unknown",
}

_NO_EVIDENCE = "Too few verdicts, second opinions or judges' scores to compare"


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """The share of bad answers since the onset beside the usual one, by one source."""

    source: str
    """Such as "feedback". It holds names from the settings, and no users' text."""
    measure: str
    """What counts as bad, such as "wrong"."""
    traffic: Literal["all", "new"]
    rate: float
    usual_rate: float
    units: int
    """Sessions and lone calls."""
    usual_units: int
    low: float
    high: float
    """With `low`, the interval of the rise. It holds however often it is looked at."""
    finding: Finding

    def __str__(self) -> str:
        where = " on the new traffic" if self.traffic == "new" else ""
        least = "up" if self.finding == "worse" and self.low <= 0 else f"{100 * self.low:+.0f}"
        return (
            f"By {self.source}, {self.rate:.0%} {self.measure}{where}, usually "
            f"{self.usual_rate:.0%} ({least} to {100 * self.high:+.0f} points; "
            f"{self.units:,} against {self.usual_units:,})"
        )


@dataclass(frozen=True, slots=True)
class Answers:
    comparisons: tuple[Comparison, ...] = ()
    """The one that decides comes first."""

    @property
    def finding(self) -> Finding:
        return self.comparisons[0].finding if self.comparisons else "unknown"

    def __str__(self) -> str:
        """
        >>> str(Answers())[:26]
        'Unknown. Too few verdicts,'
        """
        evidence = self.comparisons[0] if self.comparisons else _NO_EVIDENCE
        return f"{FINDINGS[self.finding].capitalize()}. {evidence}."

    def to_dict(self) -> dict[str, Any]:
        comparisons = [asdict(each) for each in self.comparisons]
        return {"finding": self.finding, "summary": str(self), "comparisons": comparisons}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(tuple(Comparison(**each) for each in data.get("comparisons", ())))
