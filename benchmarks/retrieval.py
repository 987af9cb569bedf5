"""Single calls of retrieval chats: questions behind passages, unfaithful answers, follow-ups."""

import argparse
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from statistics import fmean, median
from typing import Any

from sklearn.metrics import roc_auc_score

from benchmarks.data import cached_embedder, rows
from benchmarks.table import Row, print_table
from benchmarks.traffic import sessions, split
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._trace.history import Message
from oodguard._trace.records import Assessment, Trace

_ASK = "Answer from the sources, or say that you do not know."
_FOLLOW_UPS = ("and the second one?", "Why?", "Tell me more.", "Can you give an example of that?")


def _pasted(template: str, each: str, between: str, field: str = "prompt") -> Callable[..., Trace]:
    def laid_out(call: Trace) -> Trace:
        passages = between.join(each.format(n + 1, x) for n, x in enumerate(call.passages))
        text = template.format(passages=passages, question=call.prompt)
        pasted: dict[str, Any] = {field: text}
        return replace(call, passages=(), **pasted)

    return laid_out


_LABELLED = _pasted(_ASK + "\nContext:\n{passages}\nQuestion: {question}\nAnswer:", "[{}] {}", "\n")
LAYOUTS: dict[str, Callable[[Trace], Trace]] = {
    "as a field": lambda call: call,
    "numbered, then `Question:`": _LABELLED,
    "both of those": lambda call: replace(_LABELLED(call), passages=call.passages),
    "in tags, after the question": _pasted(
        "<query>{question}</query>\n<docs>\n{passages}\n</docs>", '<doc id="{}">{}</doc>', "\n"
    ),
    "unmarked, before the question": _pasted(_ASK + "\n\n{passages}\n\n{question}", "{1}", "\n\n"),
    "unmarked, after the question": _pasted("{question}\n{passages}", "{1}", "\n"),
    "in the system message": _pasted(_ASK + "\n\n{passages}", "{1}", "\n\n", "system"),
}


def _assess(baseline: FittedBaseline, calls: Sequence[Trace]) -> list[Assessment]:
    return [each.assessment for each in baseline.assess(calls, cached_embedder())]


def _auroc(usual: Sequence[Assessment], odd: Sequence[Assessment], axis: str) -> float:
    scores = [found.score if (found := each.axes.get(axis)) else 0 for each in (*usual, *odd)]
    return float(roc_auc_score([0] * len(usual) + [1] * len(odd), scores))


def _off_topic(count: int, seed: int) -> list[str]:
    """CLINC150's queries to a kitchen or travel assistant, written as these users write."""
    domains = ("kitchen_and_dining", "travel")
    asked = [row["prompt"] for row in rows("clinc150") if row["domain"] in domains]
    return [f"{each.capitalize()}?" for each in random.Random(seed).sample(asked, count)]


def questions(seeds: Sequence[int]) -> Iterator[Row]:
    """mtrag's own questions against off-topic ones, each behind the same passages."""
    layouts = {"absent": lambda call: replace(call, passages=())} | LAYOUTS
    aurocs = defaultdict(list)
    for seed in seeds:
        members, pool = split(sessions("mtrag"), seed)
        usual = [call for session in pool for call in session]
        odd = [replace(c, prompt=x) for c, x in zip(usual, _off_topic(len(usual), 0), strict=True)]
        for name, layout in layouts.items():
            baseline = fit_baseline([*map(layout, members)], cached_embedder())
            quiet, found = (_assess(baseline, [*map(layout, each)]) for each in (usual, odd))
            aurocs[name].append(_auroc(quiet, found, "task"))
    least = fmean(aurocs["absent"]) - 0.03
    for name, each in aurocs.items():
        yield Row(f"Passages {name}", f"{fmean(each):.3f}", f">= {least:.3f}", fmean(each) >= least)


def faithfulness(seeds: Sequence[int]) -> Iterator[Row]:
    """The baseline is half of mtrag, which has other conversations and no ratings."""
    unfaithful = [median(row["faithfulness"]) < 3.5 for row in rows("mtrag_faithfulness")]
    calls, aurocs = [call for (call,) in sessions("mtrag_faithfulness")], defaultdict(list)
    for seed in seeds:
        members, _ = split(sessions("mtrag"), seed)
        for name in ("as a field", "numbered, then `Question:`"):
            baseline = fit_baseline([*map(LAYOUTS[name], members)], cached_embedder())
            results = _assess(baseline, [*map(LAYOUTS[name], calls)])
            sound = compress(results, (not each for each in unfaithful))
            auroc = _auroc([*sound], [*compress(results, unfaithful)], "retrieval")
            aurocs[f"Passages {name}"].append(auroc)
    for name, each in aurocs.items():
        yield Row(
            name, f"{fmean(each):.3f}, at least {min(each):.3f}", ">= 0.85", fmean(each) >= 0.85
        )


def follow_ups(seeds: Sequence[int]) -> Iterator[Row]:
    """Chats of two of CLINC150's banking queries, which its out-of-scope ones join."""
    banking = [row["prompt"] for row in rows("clinc150") if row["domain"] == "banking"]
    odd = [row["prompt"] for row in rows("clinc150") if row["ood"]][:300]
    found = defaultdict[str, list[bool]](list)
    for seed in seeds:
        rng = random.Random(seed)
        usual = rng.sample(banking, 1_500)
        members = [*map(_chat, usual[300:900], usual[900:])]
        baseline, asked = fit_baseline(members, cached_embedder()), rng.choices(_FOLLOW_UPS, k=300)
        cases = {
            "A usual turn": map(_chat, usual[:300]),
            "A follow-up to one": map(_chat, usual, asked),
            "That follow-up with no history": map(_chat, asked),
            "An off-topic turn": map(_chat, odd),
            "That turn in a usual conversation": map(_chat, usual, odd),
            "A follow-up to it": map(_chat, usual, odd, asked),
        }
        for name, calls in cases.items():
            found[name] += [each.flagged for each in _assess(baseline, [*calls])]
    yield from (Row(name, f"{fmean(flags):.1%}") for name, flags in found.items())


def _chat(*turns: str) -> Trace:
    history: list[Message] = []
    for turn in turns[:-1]:
        history += [{"role": "user", "content": turn}, {"role": "assistant", "content": "Done."}]
    return Trace(prompt=turns[-1], history=tuple(history))


PARTS = {
    "questions": ("An off-topic question: AUROC of the task axis", questions),
    "faithfulness": ("Unfaithful answers: AUROC of the retrieval axis", faithfulness),
    "follow_ups": ("Follow-ups: flagged", follow_ups),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=[*PARTS], choices=PARTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3), help="of the splits")
    chosen = parser.parse_args()
    for title, part in map(PARTS.__getitem__, chosen.parts):
        print_table(title, part(chosen.seeds))


if __name__ == "__main__":
    main()
