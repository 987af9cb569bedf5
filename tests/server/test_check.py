import jsonschema

from oodguard import Trace
from tests.seams import stored
from tests.traffic import ODD, fit, usual, write_log


def test_with_no_baseline_it_says_how_to_get_one(client):
    reply = client.post("/v1/check", json={"app": "bank", "prompt": "hello"})
    assert reply.status_code == 409
    assert "oodguard baseline fit FILE --app bank" in reply.json()["detail"]


def test_it_answers_as_score_does_and_stores_nothing(client, workspace, run, tmp_path):
    fit(workspace, "bank")

    def check(prompt):
        return client.post("/v1/check", json={"app": "bank", "prompt": prompt})

    odd = check(ODD).json()
    log = write_log(tmp_path / "log.jsonl", [Trace(prompt=ODD)])
    assert odd == run("score", log, "--app", "bank", "--json").json | {"id": None}
    assert odd["score"] > check(usual(1)[0].prompt).json()["score"]
    assert check([{"role": "user", "content": ODD}]).json() == odd
    assert check([{"role": "assistant", "content": "Hello"}]).status_code == 422
    assert check("").status_code == 200
    assert stored(workspace, "bank") == []

    described = client.get("/openapi.json").json()
    jsonschema.validate(odd, described | {"$ref": "#/components/schemas/Assessment"})


def test_a_model_that_cannot_load_is_the_servers_fault(connect, workspace, tmp_path):
    fit(workspace)
    client = connect(embedding={"model": str(tmp_path)})
    assert client.post("/v1/check", json={"prompt": "hello"}).status_code == 503


def test_a_history_and_passages_are_assessed_as_score_would(client, workspace, run, tmp_path):
    earlier = ({"role": "user", "content": ODD}, {"role": "assistant", "content": "Two ways."})
    fit(workspace)
    whole = {"prompt": "And the second?", "history": earlier, "passages": ["The second is."]}
    log = write_log(tmp_path / "log.jsonl", [Trace.from_dict(whole)])
    expected = run("score", log, "--json").json | {"id": None}
    assert client.post("/v1/check", json=whole).json() == expected
    chat = [*earlier, {"role": "user", "content": whole["prompt"]}]
    documents = [{"page_content": "The second is."}]
    assert client.post("/v1/check", json={"prompt": chat, "passages": documents}).json() == expected
    assert client.post("/v1/check", json={"prompt": whole["prompt"]}).json() != expected
