"""The default model as a graph whose every step has one right answer.

Rounding to 8 bits turns a difference in a float's last bit into one of a whole step, and six layers
spread that over the vector. The runtime's LayerNorm, GELU and softmax differ in their last bits by
instruction set, so none is used. What is left:

- single operations of IEEE 754, which the runtime is told not to fuse;
- sums of integers, in int32 or below 2**24 in float32, which are exact in any order;
- tables, for GELU and the exponential.

Each token has its own scale, so a text's vector owes nothing to its batch or its padding.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oodguard._scoring.embedding.default_model import DIMENSIONS, MAX_TOKENS
from oodguard._scoring.embedding.int8.graph import Graph, Value
from oodguard._scoring.embedding.int8.weights import Affine, Array, Weights, quantized

LAYERS = 6
HEADS = 12
HEAD_SIZE = DIMENSIONS // HEADS

# Steps to a unit of a query and of a key: the finest at which the largest score is still exact.
QUERY_STEPS = 128
# The exponential's table has this many entries to a unit, and reaches past any gap between scores.
EXP_STEPS, EXP_REACH = 64, 4096
# The largest attention weight. Times 128 for a value and 256 tokens, a sum stays within 2**24.
ATTENTION_STEPS = 2**24 // (128 * MAX_TOKENS)
# Values are bytes that reach this many deviations of what a random input would give. Of 4, 6 and 9,
# the first was nearest to full precision on short prompts, and the second on long ones.
VALUE_REACH = 5.0
# GELU's table has this many entries to a unit, and reaches past any input on both sides.
GELU_STEPS, GELU_REACH = 128, 96
# GELU is never below -0.17, so few of a byte's values are spent below zero.
_GELU_LEAST, _GELU_ZERO = -0.17, 16
# A normalised element is at most sqrt(384), so the sum of 256 of them stays within 2**24.
_POOLING_STEPS = 2048


def derive(network: Path) -> bytes:
    """An ONNX model, from `input_ids` and `attention_mask` to the sum of each text's states."""
    return _Network(Weights(network)).to_bytes()


@dataclass(frozen=True, slots=True)
class _Bytes:
    """A row for each token, worth `(codes - zero) * step`."""

    codes: Value
    step: Value
    zero: int


@dataclass(frozen=True, slots=True)
class _Normalized:
    """Rows of mean 0 and variance 1. The gain and bias are left for what reads them."""

    exact: Value
    rounded: _Bytes
    """Not yet less their mean, which `Affine.after` sees to."""
    norm: Affine


class _Network:
    """Tokens are rows, by position and then by text, so that attention needs no transposed copy."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._graph = graph = Graph()
        self._ids = graph.tokens("input_ids").transpose(1, 0)
        self._mask = graph.tokens("attention_mask").astype(np.float32)
        self._shape = self._ids.apply("Shape")
        self._length = self._ids.apply("Shape", end=1)
        self._by_head = self._length.apply("Concat", (-1, HEAD_SIZE), axis=0)
        self._by_text = self._shape.apply("Concat", (DIMENSIONS,), axis=0)
        rows = self._ids.reshape((-1,)).apply("Shape")
        self._zeros = {
            zero: graph.constant(zero, np.uint8).apply("Expand", rows) for zero in (128, _GELU_ZERO)
        }
        self._signed_zeros = graph.constant(0, np.int8).apply("Expand", rows)
        self._exp, self._gelu = graph.constant(_exp_table()), graph.constant(_gelu_table())
        # It puts a padding token's score too far below any other to get a weight.
        padding = (self._mask - 1) * (EXP_STEPS * EXP_REACH / 2)
        self._padding = padding.apply("Tile", (1, HEADS)).reshape(
            graph.apply("Concat", (-1, 1), self._length, axis=0)
        )

    def to_bytes(self) -> bytes:
        x = self._normalized(self._embedded(), "embeddings")
        for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
            x = self._normalized(self._attention(x, layer), f"{layer}.attention.output")
            x = self._normalized(self._feed_forward(x, layer), f"{layer}.output")
        return self._graph.to_bytes(self._pooled(x))

    def _embedded(self) -> Value:
        table = self._weights.table
        words = self._graph.constant(table("word"), np.float16).apply("Gather", self._ids)
        places = self._graph.constant(
            (table("position") + table("token_type")[0])[:MAX_TOKENS, None]
        )
        embedded = words.astype(np.float32) + places.apply("Slice", (0,), self._length)
        return embedded.reshape((-1, DIMENSIONS))

    def _normalized(self, x: Value, layer: str) -> _Normalized:
        """The mean and variance are those of the bytes, whose sums are exact."""
        rounded = self._symmetric(x)
        zero = self._graph.constant(rounded.zero, np.uint8)
        whole = rounded.codes.apply("DequantizeLinear", 1, zero)
        mean = whole.sum() / DIMENSIONS
        variance = (whole * whole).sum() / DIMENSIONS - mean * mean
        # Some builds take a root of float32 by the processor's own estimate.
        spread = variance.astype(np.float64).apply("Sqrt").astype(np.float32)
        scale = self._graph.apply("Div", 1, spread)
        return _Normalized(
            (x - mean * rounded.step) * (scale / rounded.step),
            _Bytes(rounded.codes, scale, rounded.zero),
            self._weights[f"{layer}.LayerNorm"],
        )

    def _attention(self, x: _Normalized, layer: str) -> Value:
        query, key, value = (
            self._weights[f"{layer}.attention.self.{name}"].after(x.norm)
            for name in ("query", "key", "value")
        )
        query, key = (
            each * (QUERY_STEPS / math.sqrt(math.sqrt(HEAD_SIZE))) for each in (query, key)
        )
        queries = (self._times(x.rounded, query.weight) + query.bias).round()
        # The keys' bias adds the same to all of a query's scores, and the values' to its mixture.
        keys = self._times(x.rounded, key.weight).round()
        value_steps = np.sqrt((value.weight**2).sum(axis=0)) * VALUE_REACH / 127
        values = self._product(x.rounded, value.weight / value_steps)
        divisors = self._graph.apply("Div", 1, x.rounded.step).reshape((-1,))
        values = values.apply("QuantizeLinear", divisors, self._signed_zeros, axis=0)

        scores = queries.reshape(self._by_head).apply(
            "com.microsoft.FusedMatMul",
            keys.reshape(self._by_head),
            transBatchA=1,
            transBatchB=1,
            transB=1,
            alpha=EXP_STEPS / QUERY_STEPS**2,
        )
        scores += self._padding
        shares = _look_up(self._exp, scores.max() - scores)
        values = values.astype(np.float32).reshape(self._by_head)
        mixed = shares.apply("com.microsoft.FusedMatMul", values, transBatchB=1) / shares.sum()
        mixed = mixed.transpose(1, 0, 2).reshape((-1, DIMENSIONS))

        output = self._weights[f"{layer}.attention.output.dense"]
        output = Affine(output.weight * value_steps[:, None], output.of(value.bias))
        return self._added(x, self._symmetric(mixed), output)

    def _feed_forward(self, x: _Normalized, layer: str) -> Value:
        widen = self._weights[f"{layer}.intermediate.dense"].after(x.norm) * GELU_STEPS
        places = self._times(x.rounded, widen.weight) + (widen.bias + GELU_STEPS * GELU_REACH)
        hidden = _look_up(self._gelu, places)
        step = (hidden.max() / (255 - _GELU_ZERO)).apply("Max", -_GELU_LEAST / _GELU_ZERO)
        narrow = self._weights[f"{layer}.output.dense"]
        return self._added(x, self._rounded(hidden, step, _GELU_ZERO), narrow)

    def _pooled(self, x: _Normalized) -> Value:
        mask = self._mask.transpose(1, 0).reshape((-1, 1))
        sums = (x.exact * (mask * _POOLING_STEPS)).round().reshape(self._by_text).sum(axis=0)
        sums = sums.reshape((-1, DIMENSIONS))
        return sums * (x.norm.weight / _POOLING_STEPS) + self._mask.sum() * x.norm.bias

    def _added(self, x: _Normalized, branch: _Bytes, dense: Affine) -> Value:
        """The residual connection."""
        residual = x.exact * x.norm.weight + (x.norm.bias + dense.bias)
        return residual + self._times(branch, dense.weight)

    def _symmetric(self, x: Value) -> _Bytes:
        return self._rounded(x, x.max().apply("Max", x.min().apply("Neg")) / 127, 128)

    def _rounded(self, x: Value, step: Value, zero: int) -> _Bytes:
        codes = x.apply("QuantizeLinear", step.reshape((-1,)), self._zeros[zero], axis=0)
        return _Bytes(codes, step, zero)

    def _times(self, x: _Bytes, weight: Array) -> Value:
        return self._product(x, weight) * x.step

    def _product(self, x: _Bytes, weight: Array) -> Value:
        """In units of each row's step."""
        codes, steps = quantized(weight)
        constant = self._graph.constant
        operands = constant(codes, np.int8), 1, steps, constant(x.zero, np.uint8)
        return x.codes.apply("com.microsoft.MatMulIntegerToFloat", *operands)


def _look_up(table: Value, places: Value) -> Value:
    # Gather would do in one step, and takes ten times as long.
    found = table.apply("GatherElements", places.astype(np.int32).reshape((-1,)))
    return found.reshape(places.apply("Shape"))


def _exp_table() -> Array:
    gaps: Array = np.arange(EXP_STEPS * EXP_REACH) / EXP_STEPS
    return np.round(ATTENTION_STEPS * np.exp(-gaps))


def _gelu_table() -> Array:
    """At the middle of each step. Rounded, since `erf` too differs in its last bit by platform."""
    middles = (np.arange(2 * GELU_STEPS * GELU_REACH) + 0.5) / GELU_STEPS - GELU_REACH
    exact: Array = np.array([x * (1 + math.erf(x / math.sqrt(2))) / 2 for x in middles])
    return np.round(exact * 2**14) / 2**14
