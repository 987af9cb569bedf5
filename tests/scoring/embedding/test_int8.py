"""The int8 network: why it is the same on every processor, and how its file is kept."""

import hashlib
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from huggingface_hub import constants
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from oodguard._scoring.embedding import default_model
from oodguard._scoring.embedding.default_model import NETWORK_FILE, PROBES, pinned_file
from oodguard._scoring.embedding.encoder import unit_rows
from oodguard._scoring.embedding.int8 import network
from oodguard._scoring.embedding.int8.stored import int8_network
from oodguard._scoring.embedding.int8.weights import Weights, quantized

TEXTS = [*PROBES[:2], "", "a", "Prove that there are infinitely many primes.", "🙂 " * 9]


def pinned():
    return pinned_file(NETWORK_FILE)


@pytest.fixture(scope="module")
def derived():
    return network.derive(pinned())


@pytest.fixture(scope="module")
def model(derived):
    return onnx.load_from_string(derived)


def test_deriving_it_gives_the_pinned_bytes(derived):
    assert hashlib.sha256(derived).hexdigest() == default_model.INT8_CHECKSUM


def test_it_is_near_full_precision(int8, full):
    texts = [*TEXTS, PROBES[2]]
    cosines = np.vecdot(int8.embed(texts), full.embed(texts))
    assert cosines.min() > 0.98
    assert cosines.mean() > 0.995


def test_neither_padding_nor_company_moves_a_bit(int8):
    sequences = [int8.reader.read(text) for text in [*TEXTS, "word " * 40]]
    alone = np.vstack([int8._forward([each]) for each in sequences])
    np.testing.assert_array_equal(int8._forward(sequences), alone)


def test_no_pair_of_products_can_saturate_16_bits(model):
    constants = {each.name: each for each in model.graph.initializer}
    products = [node for node in model.graph.node if node.op_type == "MatMulIntegerToFloat"]
    assert len(products) == 6 * network.LAYERS
    for node in products:
        weights = onnx.numpy_helper.to_array(constants[node.input[1]]).astype(np.int32)
        for worst in (weights.clip(min=0), weights.clip(max=0)):  # A byte is 0 or 255 to suit.
            assert abs(255 * (worst[0::2] + worst[1::2])).max() < 2**15


def test_no_input_can_make_a_score_inexact_or_leave_a_table():
    weights = Weights(pinned())

    def reach(dense, width):
        """The greatest length of each `width` columns, for any row of variance 1."""
        codes, steps = quantized(dense.weight)
        blocks = (codes * steps).T.reshape(-1, width, default_model.DIMENSIONS)
        gains = np.sqrt(np.linalg.eigvalsh(blocks @ blocks.transpose(0, 2, 1))[:, -1])
        # The bytes are not centred. Their mean is granted a fifth of their deviation.
        length = math.sqrt(default_model.DIMENSIONS * (1 + 0.2**2))
        return gains * length + np.linalg.norm(dense.bias.reshape(-1, width), axis=1)

    before = "embeddings"
    for layer in (f"encoder.layer.{number}" for number in range(network.LAYERS)):
        query, key = (
            weights[f"{layer}.attention.self.{name}"].after(weights[f"{before}.LayerNorm"])
            for name in ("query", "key")
        )
        size = network.HEAD_SIZE
        score = (reach(query, size) * reach(key, size)).max() / math.sqrt(size)
        assert score * network.QUERY_STEPS**2 < 2**24
        assert 2 * score + math.log(2 * network.ATTENTION_STEPS) < network.EXP_REACH / 2
        norm = weights[f"{layer}.attention.output.LayerNorm"]
        widen = weights[f"{layer}.intermediate.dense"].after(norm)
        assert reach(widen, 1).max() < network.GELU_REACH
        before = f"{layer}.output"


def whole(array):
    assert (array == np.rint(array)).all()
    return array.astype(np.float64)


def exactly(sums, of_magnitudes):
    assert of_magnitudes.max() <= 2**24
    return sums.astype(np.float32)


class MatMulIntegerToFloat(OpRun):
    op_domain = "com.microsoft"

    def _run(self, codes, weights, one, steps, zero):
        return (((whole(codes) - zero) @ whole(weights)).astype(np.float32) * steps,)


class FusedMatMul(OpRun):
    op_domain = "com.microsoft"

    def _run(self, a, b, alpha=1, transB=0, transBatchA=0, transBatchB=0):  # noqa: N803
        a, b = whole(a.swapaxes(0, transBatchA)), whole(b.swapaxes(0, transBatchB))
        b = b.swapaxes(1, 1 + transB)
        return (exactly(a @ b, abs(a) @ abs(b)) * np.float32(alpha),)


class ReduceSum(OpRun):
    def _run(self, x, axes, **defaults):
        along = {"axis": tuple(axes), "keepdims": True}
        return (exactly(whole(x).sum(**along), abs(whole(x)).sum(**along)),)


class GatherElements(OpRun):
    def _run(self, table, places, axis):
        assert places.min() >= 0
        return (table[places],)


def test_numpy_gives_the_same_bits_and_finds_every_sum_exact(model, int8):
    """ONNX's own reference shares no kernel with the runtime."""
    added = [MatMulIntegerToFloat, FusedMatMul, ReduceSum, GatherElements]
    sequences = [int8.reader.read(text) for text in TEXTS]
    ids = np.array([each + [0] * (max(map(len, sequences)) - len(each)) for each in sequences])
    inputs = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64)}
    (pooled,) = ReferenceEvaluator(model, new_ops=added).run(None, inputs)
    np.testing.assert_array_equal(unit_rows(pooled), int8.embed(TEXTS))


class TestItsFile:
    @pytest.fixture(autouse=True)
    def derivations(self, derived, tmp_path, monkeypatch):
        made = []
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr(network, "derive", lambda source: made.append(source) or derived)
        return made

    def test_is_derived_once_and_again_if_damaged(self, derived, derivations):
        kept = int8_network(pinned)
        assert int8_network(pytest.fail) == kept
        kept.write_bytes(derived[:-1] + b"?")
        assert int8_network(pinned).read_bytes() == derived
        assert len(derivations) == 2

    def test_is_whole_for_each_of_many_who_start_at_once(self, derived):
        def start(_):
            return int8_network(lambda: None).read_bytes() == derived

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(start, range(4)))
        assert len([*int8_network(pinned).parent.iterdir()]) == 1

    def test_is_done_without_where_nothing_can_be_written(self, derived, tmp_path):
        (tmp_path / "assets").touch()  # Unlike a folder's mode, this stops root too.
        assert int8_network(pinned) == derived
