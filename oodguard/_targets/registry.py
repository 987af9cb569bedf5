"""The kinds of target."""

from collections.abc import Callable

from oodguard._settings.probes import TargetSettings
from oodguard._targets.function import FunctionTarget
from oodguard._targets.http import AnthropicTarget, OpenAITarget
from oodguard._targets.target import Target

TARGETS: dict[str, Callable[[TargetSettings], Target]] = {
    "openai": OpenAITarget,
    "anthropic": AnthropicTarget,
    "python": FunctionTarget,
}
