import pytest

from oodguard._scoring.embedding import default_model
from oodguard._scoring.embedding.loading import load_embedder

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def sentence_transformers():
    return pytest.importorskip("sentence_transformers", reason="needs the 'models' extra")


@pytest.fixture(scope="session")
def full():
    return load_embedder(precision="full")


@pytest.fixture(scope="session")
def int8():
    return load_embedder(precision="int8")


@pytest.fixture
def folder(tmp_path):
    """The default model's own files, as they are brought to a machine with no network."""
    (tmp_path / "model/onnx").mkdir(parents=True)
    for name in default_model.CHECKSUMS:
        (tmp_path / "model" / name).symlink_to(default_model.pinned_file(name))
    return tmp_path / "model"


@pytest.fixture(scope="session")
def library_model():
    name = f"sentence-transformers/{default_model.NAME}"
    return sentence_transformers().SentenceTransformer(name, device="cpu")


@pytest.fixture(scope="session")
def saved_folder(library_model, tmp_path_factory):
    """The default model as sentence-transformers saves it."""
    folder = tmp_path_factory.mktemp("saved")
    library_model.save(str(folder), create_model_card=False)
    return folder


@pytest.fixture(scope="session")
def on_torch(saved_folder):
    return load_embedder(str(saved_folder), device="cpu")


@pytest.fixture(scope="session")
def multilingual():
    sentence_transformers()
    return load_embedder(MULTILINGUAL, device="cpu")


@pytest.fixture(scope="session")
def static(library_model, tmp_path_factory):
    """A model with no transformer: the mean of the default model's token vectors."""
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(library_model.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_truncation()
    weights = library_model[0].auto_model.get_input_embeddings().weight.detach()
    modules = [StaticEmbedding(tokenizer, embedding_weights=weights)]
    folder = str(tmp_path_factory.mktemp("static"))
    model = sentence_transformers().SentenceTransformer(modules=modules, device="cpu")
    model.save(folder, create_model_card=False)
    return load_embedder(folder, device="cpu")
