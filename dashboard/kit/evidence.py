"""Traces, assessments and incidents, as several pages show them."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from markupsafe import Markup

from kit.markup import bar, facts, faint, lines, link, passage, pill, table, tag, together
from kit.words import p_value, share, when
from oodguard._core.documents.blocks import Tone
from oodguard._core.formatting import plain
from oodguard._core.periods import span_in_words
from oodguard._incidents.answers import FINDINGS
from oodguard._incidents.incident import Incident
from oodguard._trace.records import Assessment, AxisScore, Neighbor, Reason, Shift, Trace

_NO_REASONING = {"hidden": "Hidden by the provider"}
_FULL_BAR = 4
"""The score at which an axis's bar is full: one usual trace in 10,000."""


def exchange(trace: Trace) -> Markup:
    """What was asked, thought and answered."""
    calls = "\n".join(f"{call.get('name')}({call.get('arguments')})" for call in trace.tool_calls)
    reasoning = "Reasoning (summary)" if trace.reasoning_kind == "summary" else "Reasoning"
    no_answer = None if calls else "Not recorded" if trace.answer is None else "Empty"
    return together(
        passage("Prompt", trace.prompt, "Empty"),
        passage("Known of the user", trace.context),
        passage("Passages", "\n\n".join(f"[{n}] {x}" for n, x in enumerate(trace.passages, 1))),
        passage(reasoning, trace.reasoning, _NO_REASONING.get(trace.reasoning_kind, "None")),
        passage("Tool calls", calls),
        passage("Answer", trace.answer, no_answer),
        passage("Expected answer", trace.expected),
        trace.system
        and tag("details", tag("summary", faint("System prompt")), passage("", trace.system)),
    )


def tags(trace: Trace) -> str:
    return plain(", ".join(f"{name}={value}" for name, value in trace.tags.items()), 2_000)


def reasons(given: Sequence[Reason], title: str = "Reasons") -> Markup:
    said = (together(pill(reason.axis), reason.message) for reason in given)
    return tag("h3", title) + lines(said) if given else Markup()


def part_in_drift(shift: Shift | None) -> Markup:
    if shift is None:
        return Markup()
    witness, cost = f"{shift.mmd_witness:z.3f} ", f"{shift.transport_cost:.2f} "
    return tag("h3", "Its part in the drift") + facts(
        {
            "MMD witness": together(witness, faint("an average prompt has about 0")),
            "Transport cost": together(cost, faint("distance from usual prompts, 0 to 2")),
        }
    )


def nearest(neighbors: Sequence[Neighbor]) -> Markup:
    near = (together(plain(n.prompt), " ", faint(f"{n.similarity:.2f} alike")) for n in neighbors)
    return tag("h3", "Nearest usual prompts") + lines(near) if neighbors else Markup()


def standing(assessment: Assessment | None) -> Markup:
    if assessment is None:
        return pill("not scored")
    failed = any(reason.axis == "check" for reason in assessment.reasons)
    return together(
        pill("flagged", "warning") if assessment.flagged else None,
        pill("check", "alarm") if failed else None,
    )


def scores(assessment: Assessment) -> Markup:
    def gauge(of: Assessment | AxisScore, *, marked: bool) -> Markup:
        drawn = bar(of.score / _FULL_BAR, "warning" if marked and assessment.flagged else "plain")
        return together(drawn, f"{of.score:.1f}\N{EM SPACE}", faint(f"p {p_value(of.p_value)}"))

    named = {reason.axis for reason in assessment.reasons}
    axes = {
        name.capitalize(): gauge(axis, marked=name in named)
        for name, axis in assessment.axes.items()
        if axis
    }
    risk = None if assessment.risk is None else f"{share(assessment.risk)} likely to be wrong"
    return tag("h3", f"Against baseline {assessment.baseline}") + facts(
        {"Score": gauge(assessment, marked=True), **axes, "Risk": risk}
    )


def incident_tone(incident: Incident) -> Tone:
    if incident.resolved_at:
        return "plain"
    return "alarm" if incident.severity == "page" else "warning"


def incident_pills(incident: Incident) -> Markup:
    tone, status = incident_tone(incident), incident.status(datetime.now(UTC))
    return pill(incident.severity, tone) + pill(status, tone if status == "firing" else "plain")


def incident_table(incidents: Iterable[Incident]) -> Markup:
    now = datetime.now(UTC)
    rows = (
        (
            link(f"#{each.id} {each.title}", "incident", id=each.id),
            incident_pills(each),
            plain(FINDINGS[each.answers.finding]),
            plain(each.evidence.size),
            when(each.onset),
            span_in_words(abs((each.resolved_at or now) - each.onset)),
        )
        for each in incidents
    )
    return table(["Incident", "State", "Answers", "*Size", "Onset", ">Lasted"], rows, listing=True)
