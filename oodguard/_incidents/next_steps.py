"""What to do first about each kind of incident. docs/runbook.md has the rest."""

from collections.abc import Mapping

from oodguard._incidents.incident import Kind

# A plain fit would leave the incident's traffic out, and so accept nothing.
_ACCEPT = "run `oodguard baseline fit --since 7d --include-incidents`"

NEXT_STEPS: Mapping[Kind, str] = {
    "input_drift": (
        "Read the examples and check their answers. If this traffic is welcome and answered "
        f"well, {_ACCEPT}; if not, fix its source or route it to a fallback."
    ),
    "reasoning_collapse": (
        "Look for a change of model, reasoning effort, token limit or system prompt at the "
        "onset, and roll it back. Until then, distrust answers to hard questions."
    ),
    "reasoning_drift": (
        "Compare the examples with their usual neighbours, and check which model version is "
        f"serving. Pin or roll it back; if the change is meant, {_ACCEPT}."
    ),
    "answer_drift": (
        "Read the examples, then check the token limit, the safety settings, the output parser "
        f"and the model version. If the change is meant, {_ACCEPT}."
    ),
    "generic_reasoning": (
        "Check that the user's context still reaches the model: look for a change of template, "
        "retrieval or truncation at the onset. If it does, check the model version and the "
        "system prompt, and roll back."
    ),
    "call_failures": "Check the provider's status, your quota and your credentials.",
    "capture_lost": (
        "The model may be fine, but its reasoning cannot be watched. Check whether the provider "
        "now hides it, or a change of tags, client or logging drops it."
    ),
    "no_data": (
        "Check that the application has traffic, then run `oodguard doctor` to test the path "
        "from it to oodguard."
    ),
    "backlog": (
        "Run `oodguard status` for a scoring error. If there is none, add a worker. Nothing is "
        "lost, but other incidents will open late."
    ),
    "model_swap": (
        "Ask the provider or your gateway which model version is serving, and pin or roll it "
        "back. If the change is meant, run `oodguard audit`, then fit a new baseline."
    ),
}

MIX_STEP = (
    "The prompts are familiar, but their mix is not. Find which client or feature sends the "
    f"topics that grew; if the new mix is here to stay, {_ACCEPT}."
)
EXPLAINED_STEP = (
    "The replies changed together with the prompts' form. Look for a change of template or "
    "system prompt at the onset, and roll it back if this was not meant."
)
