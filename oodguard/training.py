"""For TRL's GRPO trainer: a reward that keeps reasoning alive, and a callback that watches it.

Neither needs a data folder, and importing them needs neither torch nor TRL.
"""

from oodguard._tuning.training.callback import CollapseCallback
from oodguard._tuning.training.reward import LengthReward

__all__ = ["CollapseCallback", "LengthReward"]
