import pytest

from tests import seams


@pytest.fixture
def write_settings(home):
    home.mkdir()
    return lambda text: (home / "oodguard.toml").write_bytes(text.encode())


def test_flags_beat_variables_which_beat_the_file(write_settings, monkeypatch):
    write_settings("[baseline]\nflag_rate = 0.02\nwarm_up = 200\nmax_size = 300")
    monkeypatch.setenv("OODGUARD_BASELINE__WARM_UP", "400")
    monkeypatch.setenv("OODGUARD_BASELINE__MAX_SIZE", "500")
    chosen = seams.settings(baseline={"max_size": 600, "flag_rate": None}).baseline
    assert (chosen.flag_rate, chosen.warm_up, chosen.max_size) == (0.02, 400, 600)


def test_a_file_saved_by_notepad_reads_the_same(write_settings):
    write_settings("\ufeff[drift]\r\nlevel = 0.05\r\n")
    assert seams.settings().drift.level == 0.05


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[baseline]\nflagrate = 0.02", "Did you mean baseline.flag_rate"),
        ("flag_rate = 0.02", "Did you mean baseline.flag_rate"),
        ("[baseline]\nflag_rate = 5", "baseline.flag_rate: Input should be less than 0.5"),
        ("[baseline", "oodguard.toml: Expected"),
    ],
)
def test_a_mistake_is_named(write_settings, text, message):
    write_settings(text)
    with seams.refused(message):
        seams.settings()


def test_secrets_stay_out_of_errors_and_reprs(write_settings, monkeypatch):
    monkeypatch.setenv("OODGUARD_DATABASE_URL", "postgresql://u:hunter2@db/x")
    assert "hunter2" not in repr(seams.settings())
    write_settings('databse_url = "postgresql://u:hunter2@db/x"')
    with seams.refused() as error:
        seams.settings()
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("secret", "said"), [({}, "must be given"), ({"secret": "abc"}, "at least 16 characters")]
)
def test_a_missing_or_short_value_is_named_in_plain_words(home, secret, said):
    channel = {"type": "webhook", "url": "https://example.com/hook", **secret}
    with seams.refused(said):
        seams.settings(home, alerts={"channels": {"mine": channel}})
