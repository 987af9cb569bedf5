"""What redaction alters in the public data sets, what it costs, and that it is linear."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from benchmarks.data import rows
from benchmarks.table import Row, print_table
from oodguard._ingest.privacy.redaction import Redactor

DATASETS = (
    *("arena_hard", "bbh", "clinc150", "gsm8k", "gsm_hard", "intercode_sql", "long_reasoning"),
    *("math_8samples", "mgsm", "mtbench101", "mtbench_multilingual", "mtrag", "taubench"),
    "zeroeval",
)
HOSTILE = (
    *("4", "4242 ", "sk-", "eyJa", "password:", "://a:", "a@", "a@a.", "+1 ", "a"),
    *("pwd=a(", "pwd='", "pwd={;", "Pwd=a b ", "mysql ", "curl -u ", "user ", "my password is "),
)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)
    elif value is not None:
        yield str(value)


def seconds(redactor: Redactor, texts: list[str]) -> float:
    began = time.process_time()
    for text in texts:
        redactor.text(text)
    return time.process_time() - began


def main() -> None:
    default = Redactor(["credential", "card"], {})
    every = Redactor(["credential", "card", "email", "phone"], {})
    altered: dict[Redactor, Counter[str]] = {default: Counter(), every: Counter()}
    total = 0
    for name in DATASETS:
        for row in rows(name):
            total += 1
            for redactor, counts in altered.items():
                counts[name] += any(redactor.text(text) != text for text in texts_in(row))
    figures = [
        (f"Rows altered of {total:,}, {what}", str(dict(+altered[redactor]) or 0), "")
        for what, redactor in (("by default", default), ("with e-mail and phone", every))
    ]
    for name in ("clinc150", "gsm8k"):
        prompts = [row["prompt"] for row in rows(name)]
        cost = seconds(default, prompts) / len(prompts) * 1e6
        figures.append((f"A clean prompt of {name}", f"{cost:.1f} µs", "a few µs"))
    worst = Redactor(["credential", "card", "email", "phone"], {"slow": "a*b|a"})
    short, long = (
        max(seconds(worst, [unit * (size // len(unit))]) for unit in HOSTILE)
        for size in (50_000, 500_000)
    )
    figures.append(("Ten times the worst hostile text", f"{long / short:.1f} times", "about 10"))
    figures.append(("The worst hostile text of 500 kB", f"{long:.2f} s", ""))
    print_table("Redaction", (Row(*figure) for figure in figures))


if __name__ == "__main__":
    main()
