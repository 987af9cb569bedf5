"""The pinned model's weights, and their rounding to 8 bits.

All of it is float64 arithmetic in a fixed order, with no BLAS, so any machine gets the same bits.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Affine:
    """`x @ weight + bias` for a dense layer, and `x * weight + bias` after a normalisation."""

    weight: Array
    bias: Array

    def __mul__(self, factor: float | Array) -> Self:
        return type(self)(self.weight * factor, self.bias * factor)

    def after(self, norm: Self) -> Self:
        """This dense layer, with the mean, gain and bias of the normalisation before it."""
        gained = self.weight * norm.weight[:, None]
        return type(self)(gained - gained.mean(axis=0), self.of(norm.bias))

    def of(self, x: Array) -> Array:
        result: Array = (x[:, None] * self.weight).sum(axis=0) + self.bias
        return result


class Weights:
    def __init__(self, network: Path) -> None:
        graph = onnx.load(network).graph
        self._tensors = {tensor.name: tensor for tensor in graph.initializer}
        # The export left the dense layers' matrices unnamed, but each leads to a named bias.
        products = {n.output[0]: n.input[1] for n in graph.node if n.op_type == "MatMul"}
        for bias, product in (node.input for node in graph.node if node.op_type == "Add"):
            if bias.endswith(".bias") and product in products:
                self._tensors[f"{bias.removesuffix('bias')}weight"] = self._tensors[
                    products[product]
                ]

    def table(self, name: str) -> NDArray[np.float32]:
        return onnx.numpy_helper.to_array(self._tensors[f"embeddings.{name}_embeddings.weight"])

    def __getitem__(self, layer: str) -> Affine:
        tensors = (self._tensors[f"{layer}.{part}"] for part in ("weight", "bias"))
        return Affine(*(onnx.numpy_helper.to_array(each).astype(np.float64) for each in tensors))


def quantized(weight: Array) -> tuple[NDArray[np.int8], Array]:
    """Integers, and each column's step.

    Without VNNI, x86 adds the products of rows 2i and 2i + 1 in 16 bits, and saturates. So no such
    pair of weights adds up to more than 128 once rounded: 255 * 128 is less than 2**15.
    """
    pairs = weight[0::2] + weight[1::2]
    steps = np.maximum(abs(weight).max(axis=0), abs(pairs).max(axis=0)) / 127
    return np.rint(weight / steps).astype(np.int8), steps
