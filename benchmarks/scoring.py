"""How well the score finds shifts, and how often it flags usual traffic.

Run `python -m benchmarks.scoring`, or name some of its parts.
"""

import argparse
import json
import random
import string
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.data import DATA, cached_embedder, rows
from benchmarks.table import Row, print_table
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.conformal.ranking import Ranking
from oodguard._scoring.conformal.units import Weights
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._scoring.text.words import sentences
from oodguard._trace.records import Assessment, AxisName, Trace

Record = dict[str, Any]
SPLITS = 20
TUNED_ON = 3_000
"""The axes' shares of the flags were chosen on so many of gsm8k's first rows."""
PUZZLES = ("navigate", "logical_deduction_three", "tracking_shuffled_objects_three")


def traces(records: Sequence[Record]) -> list[Trace]:
    return [
        Trace(prompt=row["prompt"], reasoning=row.get("reasoning"), answer=row.get("answer"))
        for row in records
    ]


def plain(prompts: Sequence[str]) -> list[Trace]:
    return [Trace(prompt=prompt) for prompt in prompts]


def fit(usual: Sequence[Trace], seed: int = 0) -> FittedBaseline:
    return fit_baseline(usual, cached_embedder(), seed=seed)


def assess(baseline: FittedBaseline, live: Sequence[Trace]) -> list[Assessment]:
    return [scored.assessment for scored in baseline.assess(live, cached_embedder())]


def flagged(found: Sequence[Assessment], *axes: AxisName) -> float:
    """The share flagged, and with one of the axes among the reasons if any are given."""
    hits = [a.flagged and (not axes or any(r.axis in axes for r in a.reasons)) for a in found]
    return sum(hits) / len(hits)


def task_scores(found: Sequence[Assessment]) -> list[float]:
    return [axis.score for each in found if (axis := each.axes["task"])]


def auroc_row(measure: str, auroc: float, bar: float) -> Row:
    return Row(measure, f"{auroc:.4f}", f">= {bar:.3f}", auroc >= bar)


def share_row(measure: str, share: float, bar: float | None) -> Row:
    if bar is None:
        return Row(measure, f"{share:.1%}")
    return Row(measure, f"{share:.1%}", f">= {bar:.0%}", share >= bar)


@cache
def clinc(split: str, *, out_of_scope: bool = False) -> list[Record]:
    return [r for r in rows("clinc150") if r["split"] == split and (out_of_scope or not r["ood"])]


def topics() -> Iterator[Row]:
    """CLINC150: queries out of scope, intents held out, and the same behind a long prefix."""
    train, test = clinc("train"), clinc("test", out_of_scope=True)
    outside = [row["ood"] for row in test]
    found = assess(fit(traces(train)), traces(test))
    overall = roc_auc_score(outside, [each.score for each in found])
    yield auroc_row("CLINC150 AUROC, task axis", roc_auc_score(outside, task_scores(found)), 0.972)
    yield auroc_row("CLINC150 AUROC, overall", overall, 0.965)
    shifts = [each.shift for each in found if each.shift]
    for part in ("mmd_witness", "transport_cost"):
        values = np.array([getattr(shift, part) for shift in shifts])
        task = np.array(task_scores(found))
        joined = task / task.std() + 0.25 * values / values.std()
        figure = f"{roc_auc_score(outside, values):.4f}; {roc_auc_score(outside, joined):.4f}"
        yield Row(f"CLINC150 AUROC, `{part}`: alone; added to the task axis", figure)

    prefixes = json.loads((DATA / "bbh.prefixes.json").read_text(encoding="utf-8"))
    prefix = " ".join("\n".join(prefixes.values()).split(" ")[:2_000]) + "\n\nQ: "
    wrapped = [plain([f"{prefix}{row['prompt']}\nA:" for row in part]) for part in (train, test)]
    behind = roc_auc_score(outside, [each.score for each in assess(fit(wrapped[0]), wrapped[1])])
    yield auroc_row("CLINC150 AUROC behind a 2,000-word prefix, overall", behind, overall - 0.02)

    held_out = set(random.Random(0).sample(sorted({row["label"] for row in train}), 50))
    known, test = [row for row in train if row["label"] not in held_out], clinc("test")
    outside = [row["label"] in held_out for row in test]
    usual, live = (cached_embedder().embed([r["prompt"] for r in part]) for part in (known, test))
    peer = roc_auc_score(outside, -np.partition(live @ usual.T, -5)[:, -5:].mean(axis=1))
    found = assess(fit(traces(known)), traces(test))
    yield Row("50 intents held out, AUROC of plain 5 nearest neighbours", f"{peer:.4f}")
    yield auroc_row(
        "50 intents held out, task axis", roc_auc_score(outside, task_scores(found)), peer
    )
    overall = roc_auc_score(outside, [each.score for each in found])
    yield auroc_row("50 intents held out, overall", overall, peer)


def false_flags() -> Iterator[Row]:
    """Random splits, with a fifth of the rows as live traffic."""
    in_scope = [row for row in rows("clinc150") if not row["ood"]]
    for name, records in (("clinc150", in_scope), ("gsm8k", rows("gsm8k"))):
        rates = [flagged(assess(*_random_split(records, seed))) for seed in range(SPLITS)]
        yield Row(
            f"Usual {name} flagged over {SPLITS} splits: mean; worst",
            f"{np.mean(rates):.2%}; {max(rates):.2%}",
            "<= 1%; <= 1.6%",
            bool(np.mean(rates) <= 0.01 and max(rates) <= 0.016),
        )


def false_flags_with_reasoning() -> Iterator[Row]:
    """The same with recorded reasoning, and then with only the prompts of the live traffic."""
    prefixes = json.loads((DATA / "bbh.prefixes.json").read_text(encoding="utf-8"))
    bbh = [
        row | {"prompt": f"{prefixes[row['prefix_id']]}\n\nQ: {row['prompt']}\nA:"}
        for row in rows("bbh")
        if row["mode"] == "cot"
    ]
    for name, records in (("zeroeval", rows("zeroeval")), ("bbh behind its prefixes", bbh)):
        splits = (_random_split(records, seed) for seed in range(5))
        rates = [
            [flagged(assess(baseline, each)) for each in (live, plain([t.prompt for t in live]))]
            for baseline, live in splits
        ]
        whole, bare = np.mean(rates, axis=0)
        measure = f"Usual {name} flagged, mean of 5 splits: whole traces; prompts alone"
        yield Row(measure, f"{whole:.2%}; {bare:.2%}", "<= 1%", bool(max(whole, bare) <= 0.01))


def _random_split(records: Sequence[Record], seed: int) -> tuple[FittedBaseline, list[Trace]]:
    prompts = sorted({row["prompt"] for row in records})
    live = set(random.Random(seed).sample(prompts, len(prompts) // 5))
    usual = [row for row in records if row["prompt"] not in live]
    return fit(traces(usual), seed), traces([row for row in records if row["prompt"] in live])


def strays() -> Iterator[Row]:
    """Small baselines with six oddly spaced members, beside plain 5 nearest neighbours."""
    problems = [row["prompt"] for row in rows("gsm8k")][TUNED_ON:]
    puzzles = [
        row["prompt"].partition("\nOptions:")[0]
        for row in rows("bbh")
        if row["mode"] == "cot" and row["qid"].startswith(PUZZLES)
    ]
    shifts = {
        "arena_hard": [row["messages"][0]["content"] for row in rows("arena_hard")],
        "bbh puzzles": random.Random(0).sample(puzzles, 100),
    }
    ours, peers, usual = [], [], []
    for seed in range(SPLITS, 2 * SPLITS):
        rng = random.Random(seed)
        drawn, size = rng.sample(problems, 1_000), rng.randint(400, 500)
        members = [_oddly_spaced(text, rng) for text in drawn[:6]] + drawn[6:size]
        baseline = fit(plain(members), seed)
        ours.append([flagged(assess(baseline, plain(each))) for each in shifts.values()])
        peers.append([_flagged_by_neighbors(baseline, each) for each in shifts.values()])
        usual.append(flagged(assess(baseline, plain(drawn[500:]))))
    for name, own, peer in zip(shifts, np.transpose(ours), np.transpose(peers), strict=True):
        worst = float((own / peer.clip(1e-9)).min())
        measure = f"Six strays, {name} flagged; by 5 nearest neighbours; worst seed's ratio"
        row = Row(measure, f"{own.mean():.1%}; {peer.mean():.1%}; {worst:.2f}")
        yield replace(row, bar=">= 0.8", met=worst >= 0.8) if name == "arena_hard" else row
    figure, kept = f"{np.mean(usual):.2%}; {max(usual):.2%}", bool(np.mean(usual) <= 0.01)
    yield Row("Six strays, usual flagged: mean; worst of 500 rows", figure, "mean <= 1%", kept)


def _oddly_spaced(text: str, rng: random.Random) -> str:
    gap, share = rng.choice(["   ", "     ", "\t", "\n\n", " \xa0"]), rng.choice([0.1, 0.3, 1])
    first, second, *rest = text.split(" ")
    return first + gap + second + "".join((gap if rng.random() < share else " ") + w for w in rest)


def _flagged_by_neighbors(baseline: FittedBaseline, prompts: Sequence[str]) -> float:
    """Those further from the fit part than every calibration row is."""
    live, held = (
        -np.partition(vectors @ baseline.index.vectors.T, -5)[:, -5:].mean(axis=1)
        for vectors in (cached_embedder().embed(prompts), baseline.calibration_vectors)
    )
    return float(np.mean(live > held.max()))


def questions() -> Iterator[Row]:
    """CLINC150's banking queries amid mtrag's passages, and out-of-scope ones in their place."""
    rng = random.Random(0)
    texts = ("\n".join(row["passages"] or ()) for row in rows("mtrag"))
    documents = [sentences(text) for text in texts if len(text) > 1_200]
    usual = [row["prompt"] for row in rows("clinc150") if row["domain"] == "banking"]
    odd = [row["prompt"] for row in rows("clinc150") if row["ood"]]
    for each in (documents, usual, odd):
        rng.shuffle(each)
    cut = 2 * len(documents) // 3

    def laid_out(layout: str, queries: Sequence[str]) -> list[Trace]:
        prompts = []
        for pieces, query in zip(documents, queries, strict=False):
            half = len(pieces) // 2
            mark = "?" if query.startswith(("wh", "how", "can ", "is ", "do ", "are ")) else "."
            start, end = "".join(pieces[:half]), "".join(pieces[half:])
            prompts.append(layout.format(start=start, query=query, mark=mark, end=end))
        return plain(prompts)

    for name, layout in {
        "alone": "{query}{mark}",
        "after a label": "{start}\nQuestion: {query}{mark}\n{end}",
        "unmarked, each with a question mark": "{start}\n{query}?\n{end}",
        "unmarked, some with a question mark": "{start}\n{query}{mark}\n{end}",
    }.items():
        baseline = fit(laid_out(layout, usual)[:cut])
        quiet, found = (assess(baseline, laid_out(layout, each)[cut:]) for each in (usual, odd))
        auroc = roc_auc_score([0] * len(quiet) + [1] * len(found), task_scores(quiet + found))
        figure = f"{flagged(found):.0%}; {auroc:.2f}; {flagged(quiet):.1%} of {len(quiet)}"
        yield Row(f"Query {name}: odd flagged; task AUROC; usual flagged", figure)


def middles() -> Iterator[Row]:
    """Long prompts, and the same with one of CLINC150's out-of-scope queries in the middle."""
    rng = random.Random(0)
    queries = [row["prompt"].capitalize() for row in rows("clinc150") if row["ood"]]
    asked = [f"{query.rstrip('?')}?" for query in queries if query.startswith(("Wh", "How"))]
    requests = [f"{query}." for query in queries if query.startswith(("Tell", "Give", "Show"))]
    for name, prompts in _long_prompts().items():
        rng.shuffle(prompts)
        cut = 2 * len(prompts) // 3
        baseline = fit(plain(["".join(parts) for parts in prompts[:cut]]))
        live = [parts for parts in prompts[cut:] if len(parts[0] + parts[2]) > 1_200]
        usual = assess(baseline, plain(["".join(parts) for parts in live]))
        yield Row(f"{name}: usual flagged", f"{flagged(usual):.1%} of {len(live)}")
        for kind, odd in (("question", asked), ("request", requests)):
            changed = [f"{start}\n{rng.choice(odd)}\n{end}" for start, _, end in live]
            found = assess(baseline, plain(changed))
            auroc = roc_auc_score([0] * len(live) + [1] * len(live), task_scores(usual + found))
            figure = f"{flagged(found):.0%}; {auroc:.2f}"
            yield Row(f"{name}: an odd {kind} in the middle, flagged; task AUROC", figure)


def _long_prompts() -> dict[str, list[tuple[str, str, str]]]:
    """Each as its start, a usual question or nothing, and its end."""

    def halves(pieces: Sequence[str], between: str = "") -> tuple[str, str, str]:
        half = len(pieces) // 2
        return "".join(pieces[:half]), between, "".join(pieces[half:])

    problems = [f"{row['prompt']}\n" for row in rows("gsm8k")][TUNED_ON:]
    return {
        "mtrag passages around their question": [
            halves(sentences("\n".join(row["passages"])), f"\n{row['messages'][-1]['content']}\n")
            for row in rows("mtrag")
            if row["passages"]
        ],
        "Eight gsm8k problems": [halves(problems[at : at + 8]) for at in range(0, 2_400, 8)],
        "arena_hard": [halves(sentences(r["messages"][0]["content"])) for r in rows("arena_hard")],
    }


def sessions() -> Iterator[Row]:
    """Simulated scores of 800 sessions, whose turns are alike: how often the promise holds."""
    rng = np.random.default_rng(0)
    lengths: dict[str, Callable[[int], Any]] = {
        "log-normal lengths": lambda count: rng.lognormal(0.5, 1.3, count),
        "Pareto lengths": lambda count: 1 + rng.pareto(1.2, count),
        "one in 20 has 60 turns": lambda count: np.where(rng.random(count) < 0.05, 60, 1),
    }

    def draw(name: str, count: int, by_length: float) -> tuple[Any, Any]:
        turns = lengths[name](count).clip(1, 500).astype(int)
        units = np.arange(count).repeat(turns)
        own = rng.normal(by_length * np.log(turns))[units]
        return own + rng.normal(0, 0.3, len(units)), units

    for name, by_length in product(lengths, (0, 0.3)):
        live, _ = draw(name, 200_000, by_length)
        kept, promised = [], []
        for _ in range(200):
            scores, units = draw(name, 800, by_length)
            weights = Weights.of(units, np.arange(len(units)))
            ranking = Ranking.of([{"task": x} for x in scores.tolist()], weights.rows.tolist())
            threshold = ranking.threshold(weights.units, 0.03)
            ((_, tail),) = ranking.turns
            edge = tail.values[sum(share > threshold.p_value for share in tail.shares) - 1]
            kept.append(np.mean(live > edge) <= threshold.flag_rate)
            promised.append(threshold.flag_rate)
        yield Row(
            f"Promise of 3% kept, {name}{', long sessions odder' * bool(by_length)}; mean promise",
            f"{np.mean(kept):.0%}; {np.mean(promised):.1%}",
            ">= 90%",
            bool(np.mean(kept) >= 0.9),
        )


def forms() -> Iterator[Row]:
    """A gsm8k baseline, and its test problems changed in form or in size."""
    train, test = (
        [row["prompt"] for row in rows("gsm8k") if row["split"] == split]
        for split in ("train", "test")
    )
    baseline, rng, sample = fit(plain(train)), random.Random(0), test[:400]

    def row(name: str, prompts: Sequence[str], bar: float | None, *axes: AxisName) -> Row:
        share = flagged(assess(baseline, plain(prompts)), *axes)
        return share_row(f"gsm8k baseline, flagged: {name}", share, bar)

    yield row("unchanged", test, None)
    changes: dict[str, Callable[[str], str]] = {
        "upper case": str.upper,
        "JSON": lambda text: json.dumps({"question": text}),
        "HTML": lambda text: f"<p>{text}</p>",
        "Markdown": lambda text: f"### Problem\n**{text}**",
        "line breaks for spaces": lambda text: text.replace(" ", "\n"),
        "doubled spaces": lambda text: text.replace(" ", "  "),
        "zero-width spaces": lambda text: text.replace(" ", " \u200b"),
    }
    for name, change in changes.items():
        yield row(f"{name}, with a format reason", [*map(change, sample[:200])], 0.95, "format")
    for language in ("de", "fr", "ru", "zh"):
        translated = [each["prompt"] for each in rows("mgsm") if each["lang"] == language]
        yield row(f"mgsm {language}, with a format reason", translated, 0.95, "format")
    yield row("gsm_hard", [each["prompt"] for each in rows("gsm_hard")], 0.7)
    joined = [" ".join(test[start : start + 3]) for start in range(0, 1_200, 3)]
    yield row("three problems joined", joined, 0.8)

    running = " ".join(train).split()
    dictionary = sorted(
        {w for each in clinc("train") for w in each["prompt"].split() if w.isalpha()}
    )
    sources: list[tuple[str, Callable[[], str], float | None]] = [
        ("from another vocabulary", lambda: rng.choice(dictionary), 0.5),
        ("of random letters", lambda: "".join(rng.choices(string.ascii_lowercase, k=5)), 0.5),
        ("from gsm8k's running text", lambda: rng.choice(running), None),
    ]
    for name, draw, bar in sources:
        yield row(f"10% noise words {name}", [_with_noise(t, draw, rng) for t in sample], bar)


def _with_noise(text: str, draw: Callable[[], str], rng: random.Random) -> str:
    words = text.split(" ")
    for _ in range(max(1, round(len(words) / 10))):
        words.insert(rng.randint(0, len(words)), draw())
    return " ".join(words)


def reasoning() -> Iterator[Row]:
    """For each zeroeval model, a baseline of 900 gsm traces. Figures are the worst model's."""
    foreign, cut, cut_axis = [], [], []
    for model in sorted({row["model"] for row in rows("zeroeval")}):
        own = [row for row in rows("zeroeval") if row["model"] == model]
        gsm = traces([row for row in own if row["task"] == "gsm"])
        baseline = fit(gsm[:900])
        foreign.append(flagged(assess(baseline, traces([r for r in own if r["task"] != "gsm"]))))
        found = assess(baseline, _cut_to_a_fifth(gsm[900:]))
        cut.append(flagged(found))
        cut_axis.append(
            np.mean([any(r.code == "short_reasoning" for r in a.reasons) for a in found])
        )
    yield share_row("zeroeval gsm baseline, flagged: math-l5 and crux", min(foreign), None)
    yield share_row("Reasoning cut to a fifth: flagged", min(cut), None)
    yield share_row("Reasoning cut to a fifth: `short_reasoning` given", float(min(cut_axis)), None)


def reasoning_on_random_splits() -> Iterator[Row]:
    """The oddest few rows of a baseline set its threshold, so one split says little."""
    cut, usual = [], []
    for number, model in enumerate(sorted({row["model"] for row in rows("zeroeval")})):
        own = traces([r for r in rows("zeroeval") if (r["model"], r["task"]) == (model, "gsm")])
        for seed in range(3):
            random.Random(10 * number + seed).shuffle(gsm := own.copy())
            baseline = fit(gsm[:900])
            cut.append(flagged(assess(baseline, _cut_to_a_fifth(gsm[900:1_050]))))
            usual.append(flagged(assess(baseline, gsm[900:])))
    figure = f"{np.mean(cut):.1%} ({min(cut):.0%} to {max(cut):.0%}); {np.mean(usual):.2%}"
    yield Row("Reasoning cut to a fifth, 12 random splits: flagged; usual flagged", figure)


def _cut_to_a_fifth(calls: Sequence[Trace]) -> list[Trace]:
    return [
        replace(t, reasoning=t.reasoning[: len(t.reasoning) // 5]) for t in calls if t.reasoning
    ]


def symbols() -> Iterator[Row]:
    """Prompts such as `A P P L [F1] [F2] <think>`, in which only the tokens tell a shift."""
    rng = random.Random(0)

    def draw(count: int, chains: Sequence[str], letters: int = 4) -> list[Trace]:
        return plain(
            [
                " ".join(
                    [
                        *rng.choices(string.ascii_uppercase, k=letters),
                        *(f"[F{n}]" for n in rng.choice(chains)),
                        "<think>",
                    ]
                )
                for _ in range(count)
            ]
        )

    for known in (["11", "12", "21"], ["12", "23", "31"], ["12"]):
        baseline = fit(draw(1_000, known))
        operations = sorted(set("".join(known)))
        new = [
            chain for two in product(operations, repeat=2) if (chain := "".join(two)) not in known
        ]
        shifts = [draw(200, new), draw(200, ["14", "41"]), draw(200, known, 3), draw(200, known, 5)]
        shares = [flagged(assess(baseline, shifted)) for shifted in shifts]
        yield Row(
            f"Operations {', '.join(known)}; flagged: new pairing; new operation; 3; 5 letters",
            "; ".join(f"{share:.0%}" for share in shares),
            ">= 95%",
            min(shares) >= 0.95,
        )


def speed() -> Iterator[Row]:
    """The time that scoring adds, as a share of the embedding's time in the same run."""
    gsm = [row | {"reasoning": row["gold_reasoning"]} for row in rows("gsm8k")]
    for name, records in (("clinc150", clinc("train")), ("gsm8k with reasoning", gsm)):
        baseline, live = fit(traces(records[500:])), traces(records[:500])
        assess(baseline, live)
        started = time.perf_counter()
        load_embedder().embed([trace.prompt for trace in live])
        embedded = time.perf_counter()
        assess(baseline, live)
        scoring, embedding = time.perf_counter() - embedded, embedded - started
        figure = f"{scoring / embedding:.0%} ({1e3 * scoring / len(live):.2f} ms a trace)"
        yield Row(f"Scoring against embedding time, {name}", figure)


PARTS = {
    part.__name__: part
    for part in (
        topics,
        forms,
        reasoning,
        reasoning_on_random_splits,
        symbols,
        strays,
        questions,
        middles,
        false_flags,
        false_flags_with_reasoning,
        sessions,
        speed,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    met = print_table("Scoring", (row for name in chosen for row in PARTS[name]()))
    raise SystemExit(0 if met else 1)


if __name__ == "__main__":
    main()
