def test_a_secret_is_shown_once_and_kept_nowhere(run, client, home):
    made = run("token", "create", "shop")
    secret = made.out.strip()
    assert "every client" in made.err
    client.headers["authorization"] = f"Bearer {secret}"
    assert client.post("/v1/ingest", json=[]).status_code == 200
    assert client.get("/metrics").status_code == 403

    shown = run("token", "list").out + run("token", "list", "--json").out
    assert "ingest, check, feedback" in shown
    assert secret not in shown + made.err + run("token", "revoke", secret).err
    assert not any(secret.encode() in path.read_bytes() for path in home.iterdir())


def test_a_name_is_free_again_once_its_token_is_revoked(any_workspace, run):
    assert run("token", "create", "ci", "--scope", "deploy", "--json").json["scopes"] == ["deploy"]
    taken = run("token", "create", "ci")
    assert (taken.code, taken.out) == (2, "")
    assert run("token", "revoke", "ci").code == 0
    assert run("token", "revoke", "ci").code == 2
    assert run("token", "create", "ci").code == 0
    listed = run("token", "list", "--json").json
    assert [token["revoked_at"] is None for token in listed] == [False, True]


def test_a_bad_name_or_scope_makes_no_token(run):
    assert run("token", "create", "two words").code == 2
    assert run("token", "create", "ci", "--scope", "root").code == 2
    assert "no tokens" in run("token", "list").out
