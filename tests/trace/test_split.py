import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard._trace.payloads.split import is_cut_off, split_reply
from oodguard._trace.payloads.stream import ReplyStream

WORK = "Each box has 6, and 6 * 3 = 18."
HARMONY = f"<|channel|>analysis<|message|>{WORK}<|end|><|start|>assistant"
SPLIT = [
    f"<think>{WORK}</think>18",
    f"\n <THINK>\n{WORK}\n</THINK>\n\n18\n",
    f"{WORK}\n</think>\n\n18",
    f"{WORK}</think>18",
    f"<thinking>{WORK}</thinking><answer>18</answer>",
    f"<reason>{WORK}</reason>\n<answer> 18 </answer>",
    f"<reason>{WORK}</reason><answer>18",
    f"<reason>{WORK}<answer>18</answer>",
    f"<answer>18</answer> <reason>{WORK}</reason>",
    f"<reasoning>{WORK}</reasoning> 18",
    f"Let me see.\n<thinking>{WORK}</thinking>\n<answer>18</answer>",
    f"```xml\n<reason>{WORK}</reason>\n<answer>18</answer>\n```",
    f"[THINK]{WORK}[/THINK]18",
    f"{WORK}\n<answer>18</answer>",
    f"{HARMONY}<|channel|>final<|message|>18<|return|>",
    f"{HARMONY}<|channel|>commentary to=f<|message|>{{}}<|call|><|channel|>final<|message|>18",
    json.dumps({"reasoning": WORK, "answer": 18}),
    json.dumps({"Final Answer": "18", "Thinking": [WORK]}),
    f"```json\n{json.dumps({'reason': WORK, 'answer': '18'}, indent=2)}\n```",
    f"Here you go:\n```json\n{json.dumps({'reasoning': WORK, 'answer': '18'})}\n```",
    f"{WORK} The answer is 18.",
    f"{WORK} So the answer is 18",
    f"{WORK}\n\nTherefore, the final answer is: **18**.",
    f"{WORK}\n**The answer is 18.**",
    f"{WORK}\nFinal Answer: The final answer is $\\boxed{{18}}$. I hope it is correct.",
    f"{WORK}\nAnswer: 18",
    f"{WORK}\r\n\r\n**Answer:** 18",
    f"{WORK}\n\n**Final Answer**\n\\[ \\boxed{{18}} \\]",
    f"{WORK}\n#### 18",
    f"Reasoning: {WORK}\nAnswer: 18",
    f"**Rationale:**\n{WORK}\n\n**Response:**\n18",
    f"## Thinking\n\n{WORK}\n\n## Final Response\n\n18",
    f"analysis{WORK}assistantfinal18",
    f"assistantanalysis{WORK}assistantcommentary to=functions.f json{{}}assistantfinal18",
    f"<|channel>thought\n{WORK}\n<channel|>18<turn|>",
    f"◁think▷{WORK}◁/think▷18",
    f"{WORK}◁/think▷18",
    f"<mm:think>{WORK}</mm:think>18",
    f"<longcat_think>{WORK}</longcat_think>18",
    f"<Thought>{WORK}</Thought>\n<Output>18</Output>",
    f"<think>{WORK}</think><response>18</response>",
    f"<|START_THINKING|>{WORK}<|END_THINKING|><|START_RESPONSE|>18<|END_RESPONSE|>",
    f"<|begin_of_thought|>{WORK}<|end_of_thought|><|begin_of_solution|>18<|end_of_solution|>",
    f"<|inner_prefix|>{WORK}<|inner_suffix|>18",
    f"Here is my thought process:\n{WORK}\nHere is my response:\n18",
    f"Here are my reasoning steps:\n{WORK}\n[BEGIN FINAL RESPONSE]\n18\n[END FINAL RESPONSE]",
    f"Thinking...\n{WORK}\n...done thinking.\n\n18",
    f"[[ ## reasoning ## ]]\n{WORK}\n\n[[ ## total ## ]]\n18\n\n[[ ## completed ## ]]",
    json.dumps({"total": 18, "Chain of Thought": WORK}),
    json.dumps({"thoughtProcess": WORK, "response": "18", "confidence": 0.9}),
    json.dumps({"explanation": WORK, "finalAnswer": 18}),
]
WHOLE = [
    "",
    "Paris.",
    "The answer is 18.",
    "Sure! The answer is 18.",
    "I looked everywhere for it, and I do not know what the answer is.",
    "I checked it twice and cannot tell whether the answer is right.",
    "That depends on your plan. The answer is usually no. Ask your bank to be sure.",
    "Some models put their reasoning between <think> and </think> before they reply.",
    "Close the block with </think> and then reply.",
    "The block ends with </think>.",
    "Strip `<think>` and `</think>` first.",
    'Split on "</think>".',
    "<think> tags hold a model's reasoning.",
    "<think> and </think> mark the reasoning.",
    "Like this:\n```\n<think>a</think>\nb\n```\nThat is all.",
    "A reply looks like this:\n<think>a</think>\nb",
    "Put the result in <answer>here</answer>",
    "if a < b and b > c: pass",
    '{"answer": "2"}',
    '{"city": "Paris", "reason": "It is the capital."}',
    '{"reasoning": "torn',
    '{"dish": "Soup", "steps": ["Boil.", "Serve."]}',
    '{"model": "m", "thinking": true}',
    "analysis of variance compares the means of groups.",
    "Thinking... no, I cannot recall it.",
    "Kimi ends its reasoning with ◁/think▷ and then replies.",
    "Gemma writes <|channel>thought, and later `<channel|>`.",
    "Here is the plan for the week ahead.\n#### 2026",
]


@pytest.mark.parametrize("text", SPLIT)
def test_splits(text):
    assert split_reply(text) == (WORK, "18")


@pytest.mark.parametrize("text", WHOLE)
def test_leaves_whole(text):
    assert split_reply(text) == (None, text)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("<think>So far", ("So far", "")),
        ("<think>\n\n</think>\n\nHello", ("", "Hello")),
        ("<think>a</think>\n<think>b</think>c", ("a\n\nb", "c")),
        ("<think>a</think>Write <think>b</think>.", ("a", "Write <think>b</think>.")),
        ("<think>Explain `</think>`.</think>b", ("Explain `</think>`.", "b")),
        (f"<think>a</think>{WORK} The answer is 18.", ("a", f"{WORK} The answer is 18.")),
        ("<|channel|>analysis<|message|>So far", ("So far", "")),
        ("analysisSo far", ("So far", "")),
        ("◁think▷So far", ("So far", "")),
        ("<|channel>thought\n<channel|>Hello", ("", "Hello")),
        ("3 + 4 = 7, so the answer is 7.", ("3 + 4 = 7", "7")),
        ("Half of 7 is 3.5. The answer is 3.5.", ("Half of 7 is 3.5.", "3.5")),
        ("Only one fits them all. So the answer is (B).", ("Only one fits them all.", "(B)")),
        ("Add them up. We get $\\boxed{7}$.", ("Add them up. We get $\\boxed{7}$.", "7")),
        ('{"reasoning": "None are left.", "answer": 0}', ("None are left.", "0")),
    ],
)
def test_edges(text, parts):
    assert split_reply(text) == parts


@pytest.mark.parametrize("finish_reason", ["length", "MAX_TOKENS", "max_output_tokens"])
def test_a_reply_that_was_cut_off_has_no_closing_answer(finish_reason):
    text = f"{WORK} So the answer is 1"
    assert is_cut_off(finish_reason)
    assert split_reply(text, finish_reason) == (None, text)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ('{"reasoning": "Say \\"six\\", and \\u00', ('Say "six", and', "")),
        ('{"rationale": "Add.", "total": 1', ("Add.", '{"total": 1')),
    ],
)
def test_a_structured_reply_that_was_cut_off_keeps_its_reasoning(text, parts):
    assert split_reply(text, "length") == parts


@given(st.sampled_from(SPLIT), st.integers(1, 9))
def test_chunk_boundaries_change_nothing(text, size):
    stream = ReplyStream()
    for start in range(0, len(text), size):
        stream.add(text[start : start + size])
    assert (stream.reply().reasoning, stream.reply().answer) == (WORK, "18")


PIECES = ["<think>", "</think>", "<answer>", "</answer>", "`", "```", "\n", " ", ". ", "a", "{"]
PIECES += ["the answer is ", "Answer:", "**", "$", "\\boxed{", "}", "<|channel|>", "[THINK]"]
PIECES += ["◁/think▷", "assistantfinal", "[[ ## reasoning ## ]]\n", "## Thinking\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_invents_no_text(text):
    reasoning, answer = split_reply(text)
    assert set((reasoning or "") + answer) <= set(text + "\n")
    assert reasoning != "" or set(text) & set("<[{◁#") or "assistantfinal" in text, (
        "only markup can say that there was none"
    )


@pytest.mark.parametrize("piece", PIECES)
def test_a_megabyte_of_one_marker_ends(piece):
    """Work that grew with the square of the length would take hours here."""
    flood = piece * (1_000_000 // len(piece))
    for text in (flood, f"<think>{flood}", f"a.{flood}<answer>. The answer is 1"):
        assert len(split_reply(text)[1]) <= len(text)


@pytest.mark.parametrize(
    "text", ["Drei mal sechs macht achtzehn. Die Antwort lautet 18.", "3 × 6 = 18。所以答案是 18。"]
)
def test_a_reply_that_the_first_release_kept_whole_stays_whole(text):
    # Split, its answer would be one word against a baseline of whole replies: a collapse.
    assert split_reply(text) == (None, text)
