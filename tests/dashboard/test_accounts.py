import io
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from oodguard._admin import accounts
from oodguard._admin.logins import identify, sign_in, sign_out
from oodguard._core.settings.access import Role
from tests.dashboard.conftest import REAL_COST
from tests.dashboard.site import PASSWORD, signed_in

NOW = datetime.now(UTC)


@pytest.fixture
def account(run, monkeypatch):
    def account(*arguments, typed=PASSWORD):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed + "\n"))
        return run("account", *arguments)

    return account


def test_a_hash_is_slow_salted_and_keeps_its_own_cost(monkeypatch):
    quick = [accounts.hash_password("café " + PASSWORD) for _ in range(2)]
    monkeypatch.setattr(accounts, "_COST", REAL_COST)
    assert accounts.hash_password(PASSWORD).startswith("scrypt$32768$8$3$")
    assert quick[0] != quick[1]
    assert accounts.matches("cafe\N{COMBINING ACUTE ACCENT} " + PASSWORD, quick[0])
    assert not accounts.matches(PASSWORD, quick[0])


def test_the_life_of_an_account(any_workspace, account):
    assert identify(any_workspace, None).role == Role.ADMIN
    assert "asks everyone" in account("add", "Ana").err
    assert identify(any_workspace, None) is None
    secret = sign_in(any_workspace, " ANA", PASSWORD)
    assert identify(any_workspace, secret).role == Role.VIEWER

    assert account("role", "ana", "admin", "--json").json["role"] == "admin"
    assert identify(any_workspace, secret).role == Role.ADMIN
    assert "scrypt" not in account("list", "--json").out

    account("password", "ana", typed="another long password")
    assert identify(any_workspace, secret) is None
    secret = sign_in(any_workspace, "ana", "another long password")

    account("remove", "ana")
    assert identify(any_workspace, secret) is None, "the last removal must not open the dashboard"
    assert account("list", "--json").json == []
    assert account("add", "ana").code == 0
    assert identify(any_workspace, secret) is None


def test_unusable_accounts_are_refused_with_the_reason(account):
    account("add", "ana")
    for refused, reason in [
        (account("add", "ANA"), "exists"),
        (account("add", "bo", typed="short"), "12 to"),
        (account("add", "<b>"), "cannot name"),
        (account("unlock", "cy"), "no account"),
    ]:
        assert (refused.code, reason in refused.err) == (2, True)


def test_guesses_lock_an_account_for_a_while_even_when_made_at_once(any_workspace, account):
    def check(password, minutes=0):
        now = NOW + timedelta(minutes=minutes)
        return accounts.check_password(any_workspace, "ana", password, now)

    account("add", "ana")
    for _ in range(2):
        assert not any(map(check, "abcd"))
        assert check(PASSWORD), "a success starts the count again"
    with ThreadPoolExecutor(5) as pool:
        assert not any(pool.map(check, "abcde"))
    assert not check(PASSWORD, 14)
    assert check(PASSWORD, 16)
    assert not any(map(check, [*"abcde", PASSWORD]))
    account("unlock", "ana")
    assert check(PASSWORD)


def test_a_session_ends_and_its_secret_is_not_stored(workspace, home):
    secret = signed_in(workspace, "ana", "admin")
    stored = b"".join(path.read_bytes() for path in home.glob("oodguard.db*"))
    assert secret.encode() not in stored
    assert PASSWORD.encode() not in stored
    sign_out(workspace, secret)
    assert identify(workspace, secret) is None

    brief = workspace.settings.dashboard.model_copy(update={"session_hours": 1e-12})
    workspace.settings = workspace.settings.model_copy(update={"dashboard": brief})
    assert identify(workspace, sign_in(workspace, "ana", PASSWORD)) is None
