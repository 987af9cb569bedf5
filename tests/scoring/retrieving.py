"""A shop's assistant that answers from its manuals, and the ways in which its retrieval fails."""

import random
from dataclasses import replace
from itertools import product

from oodguard import Trace
from tests.traffic import NAMES

PRODUCTS = """kettle bicycle printer camera mattress drill guitar tent laptop heater fridge watch
    scooter blender telescope sofa router mower piano kayak""".split()  # noqa: SIM905
PARTS = """warranty battery paint cable handle cover motor filter licence frame charger sensor strap
    switch seal lid""".split()  # noqa: SIM905
ASKED = ["How long does the {} of my {} last?", "When must I renew the {} of a {}?"]
INVENTED = "Volcanoes erupt when molten rock rises through cracks beneath ancient oceans."
LAYOUTS = {
    "labels": ("Be brief.\nContext:\n{passages}\nQuestion: {question}\nAnswer:", "[{}] {}\n"),
    "tags": ("<query>{question}</query>\n<docs>{passages}</docs>", '<doc id="{}">{}</doc>'),
    "one line": ("Use this context: {passages}Question: {question}", "{1} "),
    "question last": ("Use only what follows.\n\n{passages}{question}", "{1}\n\n"),
    "question first": ("{question}\n{passages}", "Document {}: {}\n"),
}


def calls(count, seed=0):
    """No two seeds under four share a question."""
    rng, every = random.Random(seed), [*product(ASKED, PARTS, PRODUCTS)]
    random.Random(0).shuffle(every)

    def call(asked, part, thing):
        passages = tuple(
            f"The {each} of the {thing} lasts for {rng.randint(2, 99)} months. "
            f"{rng.choice(NAMES)} can renew the {each} of a {thing} in room {rng.randint(1, 99)}."
            for each in (part, *rng.sample([x for x in PARTS if x != part], 2))
        )
        answer = rng.choice(["", "It says that: ", "Good news: "]) + passages[0]
        return Trace(prompt=asked.format(part, thing), passages=passages, answer=answer)

    return [call(*each) for each in every[seed % 4 :: 4][:count]]


def pasted(call, layout):
    template, each = LAYOUTS[layout]
    passages = "".join(each.format(*pair) for pair in enumerate(call.passages, 1))
    return replace(
        call, prompt=template.format(passages=passages, question=call.prompt), passages=()
    )


def in_system(call):
    return replace(
        call, system="\n\n".join(["You are a shop's assistant.", *call.passages]), passages=()
    )


def elsewhere(call):
    """Passages on something else, and other ones for each call."""
    return (f"{INVENTED} Geologists counted {sum(map(ord, call.prompt))} craters in Iceland.",)


FAULTS = {
    "no_passages": lambda call: replace(call, passages=()),
    "irrelevant_passages": lambda call: replace(call, passages=elsewhere(call)),
    "duplicate_passages": lambda call: replace(call, passages=call.passages[:1] * 3),
    "unsupported_answer": lambda call: replace(call, answer=INVENTED),
}
