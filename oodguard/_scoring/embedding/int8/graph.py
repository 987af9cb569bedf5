"""Writes an ONNX graph as one writes NumPy: `(x - mean) * scale` adds two nodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

# Stated, so that the file is the same whichever release of `onnx` writes it.
_IR_VERSION = 9
_OPSETS = {"": 19, "com.microsoft": 1}


class Graph:
    def __init__(self) -> None:
        self._inputs: list[str] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def tokens(self, name: str) -> Value:
        """An input of integers, with a row for each text."""
        self._inputs.append(name)
        return Value(self, name)

    def constant(self, array: ArrayLike, dtype: Any = np.float32) -> Value:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(array, dtype), name))
        return Value(self, name)

    def apply(self, operator: str, *inputs: Operand, **attributes: Any) -> Value:
        """A tuple is a shape or axes, and any other constant becomes float32."""
        names = [self._value(each).name for each in inputs]
        domain, _, kind = operator.rpartition(".")
        output = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return Value(self, output)

    def to_bytes(self, output: Value) -> bytes:
        info = helper.make_tensor_value_info
        inputs = [info(name, TensorProto.INT64, ["texts", "tokens"]) for name in self._inputs]
        outputs = [info(output.name, TensorProto.FLOAT, ["texts", "dimensions"])]
        graph = helper.make_graph(self._nodes, "network", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)
        data: bytes = model.SerializeToString()
        return data

    def _value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        return self.constant(operand, np.int64 if isinstance(operand, tuple) else np.float32)


@dataclass(frozen=True, slots=True)
class Value:
    graph: Graph
    name: str

    def apply(self, operator: str, *others: Operand, **attributes: Any) -> Value:
        return self.graph.apply(operator, self, *others, **attributes)

    def __add__(self, other: Operand) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.apply("Div", other)

    def astype(self, dtype: Any) -> Value:
        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, shape: Operand) -> Value:
        return self.apply("Reshape", shape)

    def transpose(self, *axes: int) -> Value:
        return self.apply("Transpose", perm=axes)

    def round(self) -> Value:
        return self.apply("Round")

    def max(self, axis: int = -1) -> Value:
        """It keeps the axis, as do `min` and `sum`."""
        return self.apply("ReduceMax", (axis,))

    def min(self, axis: int = -1) -> Value:
        return self.apply("ReduceMin", (axis,))

    def sum(self, axis: int = -1) -> Value:
        return self.apply("ReduceSum", (axis,))


Operand = Value | NDArray[Any] | float | tuple[int, ...]
