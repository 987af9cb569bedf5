"""What a changed file makes of the settings in force. `tests/server/test_reloading.py` runs it."""

from typing import get_args

import pytest

from oodguard._core.settings.reloading import InForce, Sight
from oodguard._core.settings.section import SettingsTable, needs_restart
from oodguard._core.settings.settings import Settings
from oodguard._server.api import create_api
from oodguard._server.dashboard.gate import guarded
from oodguard._server.worker.jobs import jobs
from tests import seams

SECRET = "hunter2hunter2hunter2"
TABLES = [
    "[review]\ndaily_budget = 10\n",
    '[privacy]\nredact = ["email", "card"]\nkeep_text = false\nretention_days = 365\n',
    '[privacy.patterns]\norder = "ORD-[0-9]+"\n',
    '[alerts]\nheartbeat_url = "http://127.0.0.1:9/beat"\n',
    f'[alerts.channels.pager]\ntype = "pagerduty"\nrouting_key = "{SECRET}"\n'
    'severities = ["page", "ticket"]\n',
    '[alerts.channels.chat]\ntype = "slack"\nurl = "http://127.0.0.1:9/chat"\n',
    '[dashboard.oidc]\nissuer = "http://127.0.0.1:9"\nclient_id = "a"\nclient_secret = "b"\n'
    'admins = ["group:sre"]\n',
]
TOP = '# Ours.\npublic_url = "https://ops.example"\n'
WHOLE = TOP + "".join(TABLES)
RESTART_KEYS = {
    "database_url": '"sqlite:///other.db"',
    "embedding.model": '"other"',
    "embedding.device": '"cpu"',
    "embedding.threads": "3",
    "embedding.precision": '"full"',
    "server.host": '"0.0.0.0"',
    "server.port": "9",
    "dashboard.host": '"0.0.0.0"',
    "dashboard.port": "9",
}


@pytest.fixture
def path(home):
    home.mkdir(exist_ok=True)
    (home / "oodguard.toml").write_text(WHOLE)
    return home / "oodguard.toml"


def saved(in_force, text, **options):
    in_force.path.write_bytes(text.encode() if isinstance(text, str) else text)
    return in_force.after(Sight.of(in_force.path), **options)


def declared(table, prefix=""):
    """Every key, with its declaration. A table of tables gives its keys once."""
    for name, field in table.model_fields.items():
        inner = list(tables_in(field.annotation))
        for each in inner:
            yield from declared(each, f"{prefix}{name}.")
        if not inner:
            yield prefix + name, field


def tables_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, SettingsTable):
        yield annotation
    for part in get_args(annotation):
        yield from tables_in(part)


def test_a_key_that_needs_a_restart_keeps_its_value_and_says_so(path):
    assert {key for key, field in declared(Settings) if needs_restart(field)} == {*RESTART_KEYS}
    path.write_text("review.daily_budget = 1\n")
    start = InForce.at_start()
    live = saved(start, "review.daily_budget = 2\n")
    for key, value in RESTART_KEYS.items():
        new = saved(start, f"review.daily_budget = 2\n{key} = {value}\n")
        assert new.settings.model_dump() == live.settings.model_dump()
        assert f"Restart oodguard for the change of {key}." in new.problem
        assert saved(new, "review.daily_budget = 2\n").problem is None
    assert live.settings.review.daily_budget == 2


def test_what_a_process_builds_once_reads_no_key_that_is_live(path, workspace, monkeypatch):
    """Every other read is of the workspace that a step or a request was handed."""
    read = set()

    class Spy:
        def __init__(self, table, prefix=""):
            self._table, self._prefix = table, prefix

        def model_dump(self):
            return {name: getattr(self, name) for name, _ in self._table}

        def __getattr__(self, name):
            if name not in type(self._table).model_fields:
                return getattr(type(self._table), name).__get__(self)
            value = getattr(self._table, name)
            if isinstance(value, SettingsTable):
                return Spy(value, f"{self._prefix}{name}.")
            read.add(self._prefix + name)
            return value

    monkeypatch.setattr("oodguard._scoring.embedding.loading.load_embedder", lambda *_, **__: 0)
    workspace.settings = Spy(workspace.settings)
    create_api(workspace).build_middleware_stack()
    guarded(workspace, None)
    jobs(), workspace.database, workspace.embedder
    assert {"database_url", "server.host", "embedding.model"} <= read <= {"home", *RESTART_KEYS}


def test_work_in_hand_keeps_its_version_and_all_share_one_database(path, workspace):
    workspace.change_settings(seams.settings(review={"daily_budget": 1}))
    in_hand = workspace.current()
    in_hand.change_settings(seams.settings(review={"daily_budget": 2}))
    versions = [workspace, in_hand, workspace.current(), in_hand.current()]
    assert [each.settings.review.daily_budget for each in versions] == [10, 1, 2, 2]
    assert in_hand.database is workspace.database


@pytest.mark.parametrize("first", range(0, len(TABLES), 2))
def test_no_beginning_of_an_edited_file_gives_up_a_protection(path, first):
    start = InForce.at_start()
    edited = TOP + "[drift]\nlevel = 0.02\n" + "".join(TABLES[first:] + TABLES[:first])
    protections = {"public_url", "privacy", "alerts", "dashboard"}
    for length in range(len(edited) + 1):
        sight = Sight(edited[:length].encode(), start.source.real_path)
        new = start.after(sight)
        assert all(getattr(new.settings, n) == getattr(start.settings, n) for n in protections)
        assert bool(new.problem) == (new.settings.drift.level != 0.02)
    assert new.problem is None


def test_a_number_of_days_that_may_be_cut_short_waits_for_the_end_of_its_line(path):
    path.write_text("[privacy]\nretention_days = 365")
    start = InForce.at_start()
    assert saved(start, "[privacy]\nkeep_text = false\nretention_days = 365").problem is None
    assert "half saved" in saved(start, "[privacy]\nretention_days = 36").problem
    assert saved(start, "[privacy]\nretention_days = 36\n").settings.privacy.retention_days == 36


def test_a_protection_goes_when_it_is_replaced_confirmed_or_swapped_out(path):
    start, without = InForce.at_start(), WHOLE.replace(TABLES[5], "")
    assert (
        "lost alerts.channels.chat.type, alerts.channels.chat.url." in saved(start, without).problem
    )
    assert [*saved(start, without, confirmed=True).settings.alerts.channels] == ["pager"]
    renamed = saved(start, WHOLE.replace("channels.chat", "channels.team"))
    assert [*renamed.settings.alerts.channels] == ["pager", "team"]
    path.unlink()
    path.symlink_to("v2.toml")
    assert [*saved(start, without).settings.alerts.channels] == ["pager"]


def test_what_shuts_someone_out_does_not_wait_for_sighup(path):
    more = WHOLE.replace('"slack"', '"slack"\ninclude_text = true') + 'viewers = ["sub:ana"]\n'
    path.write_text(more)
    new = saved(InForce.at_start(), WHOLE.replace(SECRET, "rotated")).settings
    assert (new.alerts.channels["chat"].include_text, new.dashboard.oidc.viewers) == (False, ())
    assert new.alerts.channels["pager"].routing_key.get_secret_value() == "rotated"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (WHOLE + f"key = {SECRET}", "Invalid value"),
        (WHOLE + f'pasword = "{SECRET}"', "no such setting"),
        (WHOLE.replace('"pagerduty"', f'"{SECRET}"'), "type must be one of"),
        (WHOLE.replace('type = "slack"', ""), "type must be given"),
        (WHOLE.replace("127.0.0.1:9/chat", f"ana:{SECRET}/x@host"), "must be a URL"),
        (WHOLE.replace('127.0.0.1:9"', f'[{SECRET}]"'), "must be a URL"),
        (WHOLE + f'[targets.a]\nmodel = "m"\nurl = "http://ana:{SECRET}"', "must be a URL"),
        (WHOLE + "deep = " + "[" * 5_000, "Cannot read"),
        (WHOLE.encode("utf-16"), "not UTF-8"),
        (" \n", "is empty"),
        (None, "is gone"),
        ("a folder", "Is a directory"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_wrong_file_changes_nothing_even_on_sighup_and_quotes_no_secret(path, content, said):
    start = InForce.at_start()
    path.unlink()
    if content == "a folder":
        path.mkdir()
    elif content:
        saved(start, content)
    new = start.after(Sight.of(path), confirmed=True)
    assert new.settings is start.settings
    assert said in new.problem
    assert SECRET not in new.problem + repr(new)


def test_flags_still_beat_the_file(path):
    new = saved(InForce.at_start(server={"port": 9}), WHOLE + "[server]\nport = 10\nmax_apps = 3\n")
    assert (new.settings.server.port, new.settings.server.max_apps, new.problem) == (9, 3, None)


def test_status_outlasts_a_wrong_file_unless_that_hides_the_database(path, workspace, run):
    path.write_text("[privacy")
    shown = run("status", "--json")
    assert (shown.code, shown.json["apps"], "Cannot read" in shown.err) == (2, [], True)
    path.write_text('database_url = "sqlite:///other.db"\n[privacy')
    assert run("status", "--json").out == ""
