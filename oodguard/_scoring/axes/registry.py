"""The axes that a baseline is fitted with."""

from oodguard._scoring.axes.base import Axis
from oodguard._scoring.axes.format import FormatAxis
from oodguard._scoring.axes.length import LengthAxis
from oodguard._scoring.axes.reasoning import ReasoningAxis
from oodguard._scoring.axes.task import TaskAxis

AXIS_TYPES: tuple[type[Axis], ...] = (TaskAxis, LengthAxis, FormatAxis, ReasoningAxis)
