"""The kinds of target."""

from collections.abc import Callable

from oodguard._core.settings.probes import TargetSettings
from oodguard._evals.targets.function import FunctionTarget
from oodguard._evals.targets.http import AnthropicTarget, OpenAITarget
from oodguard._evals.targets.target import Target

TARGETS: dict[str, Callable[[TargetSettings], Target]] = {
    "openai": OpenAITarget,
    "anthropic": AnthropicTarget,
    "python": FunctionTarget,
}
