"""Prompts far longer than the model reads: worksheets, and questions among documents."""

import random
from itertools import islice, permutations

from oodguard import Trace
from tests.traffic import NAMES, THINGS, usual

QUESTION = "Which wine goes well with grilled salmon?"
TOPICS = "wine salmon rain poems tax jazz chess Rome bees steel golf sleep glass law".split()  # noqa: SIM905
LAYOUTS = {
    "label": "{}\nTitle: More\nQuestion: {question}\nSee also\n{}",
    "inline label": "{} Customer: {question} {}",
    "tags": "{}\n<query>\n{question}\n</query>\n{}",
    "template line": "{}\nAnswer only what the customer asks on the next line.\n{question}\n{}",
    "own line": "{}\n{question}\n{}",
    "question mark": "{} {question} {}",
    "end": "{} {}\nQuestion: {question}\nAnswer:",
}


def worksheets(count, seed, middle="", size=24):
    """Many sums in one prompt. Their ends are far longer than the model reads."""
    sums = (trace.prompt for trace in usual(count * size, seed))
    halves = ([" ".join(islice(sums, size // 2)) for _ in range(2)] for _ in range(count))
    return [Trace(prompt=" ".join(filter(None, (start, middle, end)))) for start, end in halves]


def documents(rng):
    """Two paragraphs on anything, of which the model reads less than one."""
    topics = rng.sample(TOPICS, 12)
    lines = (
        f"{rng.choice(NAMES)} wrote on {a} and {b} in May." for a, b in permutations(topics, 2)
    )
    return [" ".join(islice(lines, 66)) for _ in range(2)]


def around(layout, questions, seed):
    rng = random.Random(seed)
    return [Trace(prompt=layout.format(*documents(rng), question=each)) for each in questions]


def orders(count, seed):
    rng = random.Random(seed)
    starts = ["When will you ship", "Can I send back", "Where are", "Have you sent"]
    return [
        f"{rng.choice(starts)} the {rng.randint(2, 99)} {rng.choice(THINGS)} that I ordered?"
        for _ in range(count)
    ]
