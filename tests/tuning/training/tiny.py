"""A randomly initialised chat model of a few thousand weights, made with no download."""

import pytest
from huggingface_hub import constants

WORDS = ["yes", "no", "so", "it", "is", "even", "odd", "<think>", "</think>", "user", "assistant"]
WORDS += [f"w{number}" for number in range(30)]
_TEMPLATE = (
    "{% for m in messages %}{{ m.role }} {{ m.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)
QUIET = {
    "report_to": "none",
    "use_cpu": True,
    "bf16": False,
    "save_strategy": "no",
    "disable_tqdm": True,
    "logging_steps": 1,
}


def import_trl():
    # Its variable is read on import, and another test may have imported the hub already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    return pytest.importorskip("trl", reason="needs the 'test-models' extra")


def model_and_tokenizer(words=WORDS):
    import tokenizers
    import transformers

    vocabulary = {word: n for n, word in enumerate(dict.fromkeys(["<pad>", "<end>", "?", *words]))}
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="?"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter, pad_token="<pad>", eos_token="<end>", chat_template=_TEMPLATE
    )
    transformers.set_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(vocabulary),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=0,
        eos_token_id=1,
        bos_token_id=None,
    )
    return transformers.LlamaForCausalLM(config), tokenizer
