"""The axes that a baseline is fitted with."""

from oodguard._scoring.axes.base import Axis
from oodguard._scoring.axes.format import FormatAxis
from oodguard._scoring.axes.length import LengthAxis
from oodguard._scoring.axes.reasoning import ReasoningAxis
from oodguard._scoring.axes.task import TaskAxis
from oodguard._scoring.axes.usual import Expectation
from oodguard._scoring.axes.wording import Spelling, WordOrder

AXIS_TYPES: tuple[type[Axis], ...] = (TaskAxis, LengthAxis, FormatAxis, ReasoningAxis)
PART_TYPES: tuple[type, ...] = (Expectation, Spelling, WordOrder)
"""The dataclasses inside them, which the archive must be allowed to build."""
