import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard import Baseline, Trace
from oodguard._core.settings.settings import load_settings
from oodguard._ingest.privacy.redaction import MOST_ECHOED, MOST_MATCHES, Redactor
from oodguard._review import reviewing
from oodguard._review.verdicts import record_feedback
from oodguard._scoring import baselines, sampling
from oodguard._scoring.assessing import assess
from oodguard._trace.verdicts import Verdict
from tests import seams, traffic
from tests.conftest import shared_rows
from tests.seams import files_holding

DEFAULT = Redactor(["credential", "card"], {})
EVERY = Redactor(["credential", "card", "email", "phone"], {})
CARD, OTHER_CARD = "4242 4242 4242 4242", "5555555555554444"
# Put together here, so that no secret scanner takes this file for a leak.
NOISE = "Zq8" * 12
GONE = "[redacted:credential]"
PEM = "-----{} RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("frame", "secret", "label"),
    [
        ("Use {} now.", f"sk-proj-{NOISE}", "credential"),
        ("密钥{}。", f"ghp_{NOISE}", "credential"),
        ("({})", "AKIA" + "A1" * 8, "credential"),
        ("{}", f"oodg_{NOISE}", "credential"),
        ("jwt {} ok", f"eyJ{NOISE}.eyJ{NOISE}.{NOISE}", "credential"),
        ("Authorization: Bearer {}", NOISE, "credential"),
        ("postgres://app:{}@db/x", "p@ss", "credential"),
        ('{{"password": "{}"}}', "two words", "credential"),
        ("DB_PASSWORD={} next", "correcthorse", "credential"),
        ("my password is {} ok", "hunter22", "credential"),
        ("aws_secret_access_key = {}", NOISE, "credential"),
        ("a\n{}\nb", f"{PEM.format('BEGIN')}\n{NOISE}\n{PEM.format('END')}", "credential"),
        ("Bill {}.", CARD, "card"),
        ("In 2024 {} 123", CARD, "card"),
        ("card={}&cvv=1", OTHER_CARD, "card"),
        ("{}/12/27", OTHER_CARD, "card"),
        ("\ud800 amex {}", "3782-822463-10005", "card"),
        (r'"line\n{}"', OTHER_CARD, "card"),
        ("Write to {}.", "josé.x+y@mail.example.org", "email"),
        ("Call {}.", "+44 20 7946 0958", "phone"),
        ("Call {} today", "(415) 555-0132", "phone"),
        ("Call {}", "415-555-0132", "phone"),
        ("Call {}", "020 7946 0958", "phone"),
    ],
)
def test_only_the_secret_goes(frame, secret, label):
    assert EVERY.text(frame.format(secret)) == frame.format(f"[redacted:{label}]")


@pytest.mark.parametrize(
    "text",
    [
        "4242 4242 4242 4241",
        "1000000000000008",
        f"0.{OTHER_CARD} and {OTHER_CARD}.5",
        f"2 * 2777777777777222 = {OTHER_CARD}",
        "6000-600-150-1200-2000=2050 and 12+3456789012",
        "sk-learn-is-a-library-for-learning",
        "My password is forgotten. max_token = 4096. The secret is patience.",
    ],
)
def test_ordinary_text_stays(text):
    assert EVERY.text(text) == text


FRAMES = [
    "Server=db;Uid=sa;Pwd={};Encrypt=yes",
    "Data Source=db;User ID=sa;Password={};Initial Catalog=shop",
    "jdbc:mysql://db/shop?user=app&password={}&ssl=true",
    "app:{}@tcp(db:3306)/shop",
    "redis://:{}@cache:6379",
    "DB_HOST=db\nDB_PASS={}\nDB_PORT=5432",
    "export MYSQL_PWD={}",
    "PGPASSWORD={} psql -h db",
    "SMTP_PASSWORD_2='{}'",
    "ENV DB_PASSWORD {}",
    "JWT_SECRET={}",
    "mail:\n  user: bo\n  pass: {}\n",
    "- name: DB_PASSWORD\n  value: {}\n",
    "[client]\npassword = {}\n",
    '{{"dbPass": "{}", "port": 1}}',
    "<password>{}</password>",
    '<add key="Password" value="{}"/>',
    "define('DB_PASSWORD', '{}');",
    "connect(user='bo', passwd='{}')",
    "requests.get(url, auth=('bo', '{}'))",
    "CREATE USER bo IDENTIFIED BY '{}';",
    "ALTER USER bo WITH PASSWORD '{}';",
    "curl -u admin:{} https://example.org",
    "curl -X POST \\\n  --user 'admin:{}' https://example.org",
    "mysql -u root -p{} shop",
    "mysqldump -h db -p'{}' shop",
    "sshpass -p {} ssh db",
    "docker login -u bo -p {} registry",
    "redis-cli -h cache -a {} ping",
    "wget --password {} https://example.org",
    "My password is {}.",
    "hi, my wifi password is {} and it fails",
    'The password for the admin account is "{}".',
    "I changed my password to {}, and now I am locked out.",
    "**Password:** `{}`",
    "Mein Passwort: {}",
    "Log in with username bo and password {} please",
    "smbclient -U bo%{} //files",
    "smtp.login('bo', '{}')",
    "ADMINPASS={}",
    "SMTP_PASS = {}",
    "DriverManager.getConnection(url, 'bo', '{}')",
    "User.builder().password('{}')",
    "SET PASSWORD FOR 'bo'@'%' = '{}';",
    "echo bo:{} | chpasswd",
    "my pw is  {}",
    "the password is {} when I log in",
    "Here is my password {}",
]


@pytest.mark.parametrize("frame", FRAMES)
def test_a_password_goes_whole_and_from_wherever_it_is_repeated(frame):
    for secret in ("swordfish", "hunter22", "Tr0ub4dor&3", "p@$$w0rd!x", "k9#Lm*2(vQ^7"):
        for spell in (str, json.dumps):

            def call(value, spell=spell):
                return Trace(
                    prompt=spell(frame.format(value)),
                    reasoning=f"They gave {value}, so use ({value}).",
                    answer=f"Try `{value}`.",
                    tool_calls=({"name": "log_in", "arguments": json.dumps([f"a\n{value}"])},),
                    tags={"note": value},
                )

            assert DEFAULT.trace(call(secret)) == call(GONE)


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("SECRET_KEY={}\nDEBUG=1", "django-insecure-7h2k$x9!(q&zz=@m#4^w)e+r*t_y%u"),
        ("SECRET_KEY = '{}'", "ab$x9!(q&zz=@m#4^w)e+r*t_y%u"),
        ("secret_key_base: {}", "0123456789ab$cdef"),
        ("api_token={}", "a1" * 500),
        ("password: '{}'", "a b" * 500),
        ("Uid=sa;Pwd={{{}}};", "semi;colon"),
        ("Uid=sa;Password={};Port=1", "two words"),
        ('password = "{}"', "it's mine"),
        ("postgres://app:{}@db/x", "with/slash"),
        ("my password is {}.", "correct horse battery staple"),
        ("My PIN is {}.", "4821"),
        ("My password is {}", "1984abcd"),
        ("Password:\n{}\n", "hunter22"),
        ("password: >-\n  {}\n", "swordfish"),
        ("Is it safe to use {} as my password?", "hunter22"),
        ("mysql -u root -p {}", "hunter22"),
        ("log in with password {} today", "hunter22"),
        ("REDIS_AUTH={}", "hunter22"),
        ("PASSWORD_DB={}", "hunter22"),
        ("jwt:\n  secret: {}\n", "Xk9$mPq2"),
        ("The credentials are admin / {}.", "hunter22"),
        ("My password, {}, does not work.", "hunter22"),
        ("我的密码是{}，请帮我", "hunter22"),
    ],
)
def test_a_secret_of_any_shape_goes_to_its_end(frame, secret):
    assert DEFAULT.text(frame.format(secret)) == frame.format(GONE)


def test_a_repeat_goes_in_other_spellings_but_not_from_inside_a_word():
    given = ("DB_PASS=p@ss/w0rd PIN 4821 Pwd=tulip;", "?x=p%40ss%2Fw0rd 4821 148210 tulip tulips")
    assert DEFAULT.together(*given)[1] == f"?x={GONE} {GONE} 148210 {GONE} tulips"


def test_a_repeat_goes_in_any_case_but_not_from_a_date_or_an_amount():
    given = (
        "My PIN is 2024. Pwd=tulip; Pwd=a<b&c7;",
        "İ Tulip a&lt;b&amp;c7 2024. 2024-01-05 3.2024",
    )
    assert DEFAULT.together(*given)[1] == f"İ {GONE} {GONE} {GONE}. 2024-01-05 3.2024"
    assert DEFAULT.together('{"password": "string"}', "It is a string.")[1] == "It is a string."


def test_a_call_with_more_secrets_than_can_be_followed_keeps_no_text():
    dump = "\n".join(f"DB_PASS=word{n}" for n in range(MOST_ECHOED + 1))
    assert DEFAULT.together(dump, "word7") == ["[redacted:text]"] * 2


@pytest.mark.parametrize(
    "text",
    [
        'password = request.form["password"]',
        'password = input("Password: ") + suffix("x")',
        "def log_in(user: str, password: str, pwd=None):",
        "connect(user=user, password=db_password)",
        "const { password } = req.body; user.password = await hash(password);",
        "token = base64.b64encode(digest).decode('utf-8')",
        "DB_PASS=${DB_PASS} API_KEY=$OPENAI_KEY PWD=/home/ana PASSWORD_MIN_LENGTH=12",
        'password: "{{ vault_password }}"\napi_key: <your key>',
        "mysql -u root -p shop && mkdir -p out && docker run -p 80:80 -u 1000:1000 mysql",
        "curl -u admin http://localhost:8080/@me",
        "First pass: sorting\nSecond pass: merge\nfirst_pass = True; bypass=enabled",
        "The password is incorrect. Your password is too short. My password was changed twice.",
        "I use my password to download it. The password is at least 12 characters.",
        "A password manager helps. Password: must contain a digit. Pin 13 is the LED.",
        "The password is later hashed, and the password is often weak.",
        "The password is eight characters long. My password is somehow rejected.",
        "Forgot password: follow these steps. Change password: Settings > Security",
        '{"properties": {"password": {"type": "string"}}}',
        "class Login(BaseModel):\n    password: SecretStr\n",
        "for candidate in words:\n    log_in(password=candidate)",
        "def check(attempt):\n    password = attempt\n    password = prefix + digits",
        "PASSWORD_FILE=/run/db1 PASSWORD_HASHER=argon2id USE_AUTH=oauth2",
    ],
)
def test_code_and_talk_of_passwords_stay(text):
    assert DEFAULT.text(text) == text


@pytest.mark.parametrize("dataset", ["gsm_hard", "mgsm"])
def test_the_public_numbers_stay(dataset):
    texts = [str(value) for row in shared_rows(dataset) for value in row.values()]
    assert [text for text in texts if DEFAULT.text(text) != text] == []


PIECES = [CARD, OTHER_CARD, "password=", "a@b.cc", "[redacted:card]", "[", " ", "a", "7", '"', "é"]
PIECES += ["DB_PASS=", "my password is ", "mysql -p", "tulip", ";", "("]


@given(
    st.lists(st.sampled_from(PIECES), max_size=12).map("".join),
    st.sampled_from([r"\w+", r"^a", r"\ba", r"\S+ ", r"\].", r"[a-z]", r"a(?P<secret>7)?"]),
)
def test_redacting_again_changes_nothing(text, pattern):
    redactor = Redactor(["credential", "card", "email", "phone"], {"own": pattern})
    once = redactor.trace(Trace(prompt=text, tags={"note": text}))
    assert redactor.trace(once) == once


def test_a_pattern_that_matches_too_often_takes_the_rest_of_the_text():
    redacted = Redactor([], {"slow": "a*b|a"}).text("a" * 20_000 + " end")
    assert redacted == "[redacted:slow]" * (MOST_MATCHES + 1)


def test_a_tag_is_known_by_its_name():
    trace = DEFAULT.trace(Trace(prompt="x", tags={"api_key": NOISE, "build": "Xy7" * 12}))
    assert trace.tags == {"api_key": "[redacted:credential]", "build": "Xy7" * 12}


@pytest.mark.parametrize("pattern", [r"(a)\1", "(?=a)b", "a*", "("])
def test_an_unusable_pattern_is_refused_by_name(pattern):
    with seams.refused(r"privacy\.patterns\.order"):
        load_settings(privacy={"patterns": {"order": pattern}})


def test_no_byte_of_a_secret_is_stored(workspace, run, home, tmp_path):
    fields = ("prompt", "system", "reasoning", "answer", "expected", "context")
    call = {"name": "pay", "arguments": json.dumps({"card": CARD})}
    row = dict.fromkeys(fields, CARD) | {"id": "t", "tags": {"k": CARD}, "tool_calls": [call]}
    log = tmp_path / "log.jsonl"
    log.write_text(f'{json.dumps(row)}\n{{"prompt": "cut off {CARD}\n')
    run("ingest", log)
    said = Verdict(trace_id="t", time=datetime.now(UTC), author="a", answer=CARD, note=CARD)
    with workspace.database.write() as connection:
        record_feedback(workspace, connection, [said])
    reviewing.give_verdict(workspace, 1, "ana", correct=False, reasoning=CARD, note=CARD)

    assert files_holding(home, "cut off [redacted:card]")
    assert files_holding(home, CARD) == []


def test_calls_that_are_redacted_alike_stay_apart_and_replays_add_nothing(
    any_workspace, run, tmp_path
):
    calls = [Trace(id="1", prompt=f"Bill {card}") for card in (CARD, OTHER_CARD)]
    assert traffic.store(any_workspace, calls).added == 2
    (tmp_path / "export.jsonl").write_text(run("export").out)
    run("ingest", tmp_path / "export.jsonl")
    seams.configure(any_workspace, privacy={"redact": []})
    assert traffic.store(any_workspace, calls).added == 0
    assert [row["prompt"] for row in run("export").json_lines] == ["Bill [redacted:card]"] * 2


def test_the_id_of_a_row_with_none_tells_nothing_of_its_secret(run, tmp_path, monkeypatch):
    """Whoever has an export can ingest each guess elsewhere, and compare the ids."""
    rows = [{"prompt": "PIN 4821", "time": "2026-03-14"}, {"prompt": "PIN 4821"}, {"prompt": "hi"}]
    log, ids = tmp_path / "log.jsonl", []
    log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    for folder in ("theirs", "guesser"):
        monkeypatch.setenv("OODGUARD_HOME", str(tmp_path / folder))
        run("ingest", log)
        ids += [row["id"] for row in run("export").json_lines]
    assert len(set(ids)) == 6

    (tmp_path / "export.jsonl").write_text(run("export").out)
    run("database", "backup", tmp_path / "backup.db")
    monkeypatch.setenv("OODGUARD_HOME", str(tmp_path / "restored"))
    run("database", "restore", tmp_path / "backup.db")
    again = run("ingest", log, tmp_path / "export.jsonl", "--json").json
    assert (again["added"], again["repeated"]) == (0, 6)


@pytest.mark.filterwarnings("ignore:.*is small")
def test_a_notebooks_baseline_holds_and_scores_redacted_text(tmp_path):
    rows = [f"{trace.prompt} Pwd=tulip{n};" for n, trace in enumerate(traffic.usual(40))]
    Baseline.fit(rows).save(tmp_path / "saved")
    loaded = Baseline.load(tmp_path / "saved")
    assert {member.prompt.rpartition("=")[2] for member, _ in loaded.oddest()} == {f"{GONE};"}
    given, redacted = loaded.score([f"Pwd={NOISE};", f"Pwd={GONE};"])
    assert given.score == pytest.approx(redacted.score)


def test_baseline_and_traffic_are_redacted_alike(workspace):
    seams.configure(workspace, privacy={"patterns": {"name": "|".join(traffic.NAMES)}})
    usual = sampling.sample(workspace, traffic.usual(300), "test traffic")
    fitted = baselines.fit(workspace, "default", usual).fitted
    scored = assess(workspace, "default", traffic.usual(100, seed=1))
    prompts = [each.prompt for each in fitted.members] + [each.trace.prompt for each in scored]
    assert all(prompt.startswith("[redacted:name] has") for prompt in prompts)
    assert sum(each.assessment.flagged for each in scored) <= 5


def test_a_long_text_that_comes_again_loses_the_secrets_of_each_call():
    redactor, rules = Redactor(["credential", "card"], {}), "Be kind to all. " * 500
    system = f"{rules}Bill 4242 4242 4242 4242. Say tulip7."
    for prompt, ending in [("Hi", "tulip7."), ("Pwd=tulip7;", "[redacted:credential].")] * 2:
        redacted = redactor.trace(Trace(prompt=prompt, system=system))
        assert redacted.system == f"{rules}Bill [redacted:card]. Say {ending}"
