import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard._trace.payloads.request import read_request

IMAGE = {"type": "image_url", "image_url": {"url": "data:"}}
SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "Why?"}
EARLIER = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


@pytest.mark.parametrize(
    "value",
    [
        [SYSTEM, *EARLIER, USER],
        [
            SYSTEM,
            USER,
            {"role": "assistant", "content": "Because"},
            {"role": "tool", "content": "x"},
        ],
        [SYSTEM, USER, {"role": "user", "content": [{"type": "tool_result", "content": "x"}]}],
        [SYSTEM, {"role": "user", "content": [IMAGE, {"type": "text", "text": "Why?"}]}],
        [("system", "Be brief."), ("human", "Why?")],
        [{"from": "system", "value": "Be brief."}, {"from": "human", "value": "Why?"}],
        {"messages": [[SYSTEM, USER]]},
        {"system": [{"type": "text", "text": "Be brief."}], "messages": [USER]},
        {"instructions": "Be brief.", "input": "Why?"},
        {"input": [SYSTEM | {"role": "developer"}, USER, {"type": "function_call_output"}]},
        {"system": "Be brief.", "prompt": "Why?"},
        {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": [{"parts": [{"text": "Why?"}]}],
        },
        {"config": {"system_instruction": "Be brief."}, "contents": ["Why?", IMAGE]},
        {"body": json.dumps({"system": "Be brief.", "messages": [USER]})},
        {"args": [[SYSTEM, USER]], "kwargs": {}},
    ],
)
def test_finds_the_prompt_and_the_system_text(value):
    assert read_request(value)[:3] == ("Why?", "Be brief.", None)


@pytest.mark.parametrize("name", ["model", "modelId"])
def test_finds_the_model(name):
    assert read_request({name: "m", "messages": [USER]}).model == "m"


def test_text_is_kept_as_written():
    assert read_request(" Why?\n").prompt == " Why?\n"
    assert read_request([{"role": "user", "content": " Why?\n"}]).prompt == " Why?\n"


@pytest.mark.parametrize(
    "value", [None, 3, {}, [], [SYSTEM], [{"role": "user", "content": " "}], object()]
)
def test_no_user_text_is_a_value_error(value):
    with pytest.raises(ValueError, match="no user message"):
        read_request(value)


def test_an_iterator_is_not_used_up():
    messages = iter([USER])
    with pytest.raises(ValueError, match="no user message"):
        read_request({"messages": messages})
    assert list(messages) == [USER]


@settings(max_examples=200)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "role": st.sampled_from(["system", "user", "user", "assistant", "developer"]),
                "content": st.sampled_from(["", " ", "a", " b", None]),
            }
        ),
        max_size=4,
    )
)
def test_the_short_cut_agrees_with_the_general_path(messages):
    messages = [{"role": "user", "content": "first"}, *messages]
    assert read_request(messages) == read_request(tuple(messages))
