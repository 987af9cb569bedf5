"""Whether answers hold when the model is asked again."""

import streamlit as st

from kit.markup import (
    bar,
    empty,
    faint,
    figures,
    heading,
    link,
    notice,
    passage,
    pill,
    show,
    table,
    tag,
    together,
)
from kit.page import Page, choose_app, choose_span, header
from kit.words import p_value, share, when
from oodguard._core.formatting import plain
from oodguard._evals.probes.overview import Overview
from oodguard._evals.probes.stability.results import VariantResult, in_words
from oodguard._evals.probes.store.daily_set import DailyCheck
from oodguard._evals.probes.store.probes import StoredProbe
from oodguard._server.dashboard.backend import Backend

_DAYS_SHOWN = 14
_MEANINGS = {
    "self_consistency": "repeats that agree",
    "format_fragility": "changed by form, beyond chance",
    "noise_fragility": "changed by noise, beyond chance",
    "reasoning_dependence": "changed with the reasoning",
    "context_dependence": "changed with the user's context",
}


def draw(backend: Backend) -> None:
    with header("Probes"):
        app = choose_app(backend)
        span = choose_span(backend, app, "14d")
    found = backend.probe_overview(app, span.period)
    if found.problem:
        show(notice(f"Probing has paused: {found.problem}", "warning"))
    if not (found.target or found.probed.traces or found.daily):
        show(
            empty(
                "Nothing was probed in this period",
                "Probes ask your model again, and show whether its answers hold. Try "
                "`oodguard probe --target URL --model NAME --dry-run`. To have the worker do it, "
                "name a target under `[probes.apps]` in `oodguard.toml`.",
            )
        )
        return
    show(_figures(found))
    left, right = st.columns([3, 2], gap="large")
    with left:
        show(heading("By kind of trace"), _groups(found))
        if found.shakiest:
            columns = ["*Prompt", "", ">Self-consistency", ">Fragility"]
            rows = map(_shaky, found.shakiest)
            show(heading("The least steady answers"), table(columns, rows, filling=True))
    with right:
        if found.kinds:
            show(heading("Variants that gave a new answer"), _kinds(found))
        if found.daily:
            columns = ["Day", "Replies", ">New answers", ">p"]
            days = map(_day, found.daily[:_DAYS_SHOWN])
            show(heading("The daily set", "against its first replies"), table(columns, days))


def trace_panel(backend: Backend, key: int) -> None:
    probe = backend.probe_of(key)
    if probe is None or not probe.result.variants:
        return
    known = {name: value for name, value in probe.result.measures.items() if value is not None}
    show(
        heading("Probes", f"{plain(probe.target, 60)}, {when(probe.probed_at)}"),
        figures(*((in_words(name), share(x), _MEANINGS[name]) for name, x in known.items())),
        table(["Probe", "Answer", "~It said"], map(_variant, probe.result.variants)),
    )


def _variant(variant: VariantResult) -> tuple[str, ...]:
    name = f"{in_words(variant.kind)} {variant.detail}"
    if variant.moved is None:
        return name, faint("not counted"), faint(plain(variant.problem or "", 200))
    sent = variant.sent and tag(
        "details", tag("summary", "What changed"), passage("As sent", variant.sent)
    )
    said = together(plain(variant.answer or "", 300), sent)
    return name, pill("moved", "warning") if variant.moved else pill("held"), said


def _figures(found: Overview) -> str:
    shown = [("Traces probed", f"{found.probed.traces:,}", "in this period")]
    shown += [
        (in_words(name), share(mean), _MEANINGS[name])
        for name, mean in found.probed.means.items()
        if mean is not None
    ]
    if left := found.left_today:
        remark = f"and {left.tokens:,} tokens, for {plain(found.target or '', 40)}"
        shown.append(("Calls left today", f"{left.calls:,}", remark))
    return figures(*shown)


def _groups(found: Overview) -> str:
    names = ("self_consistency", "format_fragility")
    rows = (
        (group.name, f"{group.traces:,}", *(share(group.means[name]) for name in names))
        for group in found.groups
    )
    return table(["Traces", ">Probed", ">Self-consistency", ">Format fragility"], rows)


def _shaky(probe: StoredProbe) -> tuple[str, ...]:
    return (
        link(plain(probe.prompt, 200) or "(empty)", "traces", key=probe.key),
        pill("flagged", "warning") if probe.flagged else "",
        share(probe.result.self_consistency),
        share(probe.result.format_fragility),
    )


def _kinds(found: Overview) -> str:
    rows = (
        (
            in_words(each.kind),
            together(bar(each.moved / each.compared), " ", share(each.moved, each.compared)),
            f"{each.compared:,}",
        )
        for each in found.kinds
    )
    return table(["Probe", "Moved", ">Of"], rows)


def _day(check: DailyCheck) -> tuple[str, ...]:
    if not check.conclusive:
        return check.day.isoformat(), pill("too few replies", "warning"), "", ""
    return (
        check.day.isoformat(),
        pill("changed", "alarm") if check.swapped else pill("no clear change"),
        f"{check.test.changed} of {check.test.prompts}",
        p_value(check.test.p_value),
    )


PAGE = Page(title="Probes", path="probes", order=60, draw=draw)
