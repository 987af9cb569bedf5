"""A model that adds the numbers in a prompt, as long as it is written in the usual case."""

import re
import uuid


def answer(prompt, system=None):
    numbers = re.findall(r"\d+", prompt)
    total = 0 if prompt.isupper() else sum(map(int, numbers))
    return f"<think>{' + '.join(numbers)} = {total}</think>{total}"


def approve(prompt, system=None):
    """As a judge."""
    code = re.findall(r"Verdict (\w+):", prompt)[-1]
    return f"Reason: It adds up.\nVerdict {code}: yes"


def fail(prompt):
    raise ConnectionError


def guess(prompt):
    return str(uuid.uuid4().int)


def measure(prompt):
    return str(len(prompt))
