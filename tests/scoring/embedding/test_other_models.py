import copy
import json
import shutil

import numpy as np
import pytest

from oodguard._scoring.embedding.encoder import Encoder
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._trace.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def torch():
    """Imported only here, as it would take seconds from every collection."""
    return pytest.importorskip("torch", reason="needs the 'models' extra")


TEXTS = ["Where is my parcel?", "Ça coûte 12,50 € — 高すぎる", "Add 17 and 25. " * 30]
LONG = "first words " * 200 + "last words " * 200


def saved(model, folder):
    model.save(str(folder), create_model_card=False)
    return load_embedder(str(folder), device="cpu")


def test_onnx_gives_the_vectors_of_sentence_transformers(full, library_model):
    np.testing.assert_allclose(full.embed(TEXTS), library_model.encode(TEXTS), atol=1e-5)


def test_both_runtimes_are_one_model(full, on_torch):
    assert on_torch.fingerprint == full.fingerprint
    texts = [*TEXTS, LONG]
    np.testing.assert_allclose(on_torch.embed(texts), full.embed(texts), atol=1e-5)


def test_a_multilingual_model_matches_translations(full, multilingual):
    texts = ["Where is my parcel?", "Wo ist mein Paket?", "Wie backe ich Brot?"]
    english, german, other = multilingual.embed(texts)
    assert english @ german > 0.7 > english @ other
    assert isinstance(multilingual, Encoder)
    assert multilingual.fingerprint != full.fingerprint


def test_the_fingerprint_follows_the_vectors_and_not_the_folder(
    full, library_model, tmp_path, torch
):
    model = copy.deepcopy(library_model)
    with torch.no_grad():
        list(model[0].auto_model.encoder.parameters())[-1].add_(0.001)
    tuned, moved = saved(model, tmp_path / "tuned"), saved(model, tmp_path / "moved")
    model.prompts["query"], model.default_prompt_name = "query: ", "query"
    prompted = saved(model, tmp_path / "prompted")

    assert tuned.fingerprint == moved.fingerprint
    assert len({each.fingerprint for each in (full, tuned, prompted)}) == 3
    np.testing.assert_allclose(prompted.embed(TEXTS), model.encode(TEXTS), atol=1e-5)


@pytest.mark.parametrize("where", ["modules.json", "config.json"])
def test_a_folder_never_runs_its_own_code(saved_folder, tmp_path, where):
    folder = shutil.copytree(saved_folder, tmp_path / "model")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    config = json.loads((folder / where).read_text())
    if where == "modules.json":
        config[0]["type"] = "custom.Module"
    else:
        config |= {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (folder / where).write_text(json.dumps(config))

    with pytest.raises(InputError, match="code of its own"):
        load_embedder(str(folder))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_an_absent_device_is_named(saved_folder, device):
    with pytest.raises(InputError, match=f"device '{device}' cannot be used"):
        load_embedder(str(saved_folder), device=device)


@pytest.mark.parametrize(("scale", "kept"), [(1, "float16"), (1e7, "float32")])
def test_half_precision_is_kept_unless_it_overflows(torch, scale, kept):
    from oodguard._scoring.embedding.torch_model import halve_precision

    kept = getattr(torch, kept)
    layer = torch.nn.Linear(2, 2, bias=False).requires_grad_(False)
    layer.weight.copy_(torch.eye(2) * scale)
    layer.register_buffer("frequency", torch.tensor(0.1), persistent=False)

    class Tiny:
        def embed(self, texts):
            vectors = layer(torch.ones(len(texts), 2, dtype=layer.weight.dtype)).float()
            return torch.nn.functional.normalize(vectors).numpy()

    halve_precision(layer, Tiny())
    assert layer.weight.dtype == kept
    assert layer.weight[0, 0] == scale
    assert layer.frequency == torch.tensor(0.1, dtype=kept)


def test_a_gpu_gives_the_same_vectors(full, torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    on_gpu = load_embedder(device="cuda")
    assert on_gpu.fingerprint == full.fingerprint
    assert ((on_gpu.embed(TEXTS) * full.embed(TEXTS)).sum(axis=1) > 0.999).all()
