import json
import random
import shlex
import string
from urllib.parse import quote

import pytest

from torchhound.base.addresses import encode_login, split_login, split_revision
from torchhound.base.errors import TorchhoundError
from torchhound.base.secrets import inherited_variables, scrub, scrub_data
from torchhound.builds.requirements import portable
from torchhound.report import markdown
from torchhound.report import text as terminal
from torchhound.settings.loading import load_settings
from torchhound.suites.source_secrets import source_holds_secret

SHA = "3f786850e387550fdab836ed7e6dc881de23001b"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("https://me:hunter2@example.com/repo", "https://***@example.com/repo"),
        ("git:https://me:a/b#c@example.com/repo@main", "git:https://***@example.com/repo@main"),
        ("git:https://me:pw@example.com/repo@release/2.1", "git:https://***@example.com/repo@release/2.1"),
        ("git:https://me:pw@server/repo@refs/pull/1/head", "git:https://***@server/repo@refs/pull/1/head"),
        ("'http://me:p@ss/w?rd@127.0.0.1:80/x': 401", "'http://***@127.0.0.1:80/x': 401"),
        ("https://me:1234/abc@example.com/repo", "https://***@example.com/repo"),
        ("https://me@corp.com:pw@example.com/repo", "https://***@example.com/repo"),
        ("git+https://0123abcd@example.com/r@main", "git+https://***@example.com/r@main"),
        ("redis://:pw@cache:6379/0", "redis://***@cache:6379/0"),
        ("https://a.org/x.whl?v=1&token=abc#sha256=00", "https://a.org/x.whl?v=1&token=***#sha256=00"),
        ("https://a.org/x?X-Amz-Signature=00ff&sig=a%2F", "https://a.org/x?X-Amz-Signature=***&sig=***"),
        ("+ export HF_TOKEN=abcdefgh", "+ export HF_TOKEN=***"),
        ("PGPASSWORD='a b' psql", "PGPASSWORD='***' psql"),
        ("run --password pw --api-key=abcdefgh -v", "run --password *** --api-key=*** -v"),
        ("host=db password=pw user=me", "host=db password=*** user=me"),
        ("curl -u me:pw a.org", "curl -u me:*** a.org"),
        ("mysql -u me -phunter2 db", "mysql -u me -p*** db"),
        ("sshpass -p hunter2 ssh host", "sshpass -p *** ssh host"),
        ("curl -H 'Authorization: Basic bWU6cHc=' x", "curl -H 'Authorization: Basic ***' x"),
        ("{'X-Api-Key': 'a1b2c3d4', 'password': 'pw'}", "{'X-Api-Key': '***', 'password': '***'}"),
        ("aws_secret_access_key = wJalrXUtnFEMI/K7MDENG", "aws_secret_access_key = ***"),
        (f"bad ghp_{'a1' * 18}, AKIA{'A' * 16}, hf_{'b' * 34}.", "bad ***, ***, ***."),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIE\nabc=\n-----END RSA PRIVATE KEY----- x", "*** x"),
        (shlex.quote("TOKEN='a b c d' x"), shlex.quote("TOKEN='***' x")),
    ],
)
def test_a_secret_is_masked_and_the_rest_stays(text, masked):
    assert scrub(text) == masked
    assert scrub(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "TOKENIZERS_PARALLELISM=false MAX_TOKENS=128 USE_AUTH=1 PWD=/home/me GIT_AUTHOR_NAME=Somebody",
        f"TOKEN_FILE=/run/secrets/token SSH_KEY=~/.ssh/id_rsa CACHE_KEY={SHA} --max-tokens 100000",
        f"git:https://example.com/repo@{SHA} git:http://127.0.0.1:8000/repo@v1.2 git:http://git:80/r@a/b",
        "pkg @ git+https://example.com/r@main git@example.com:repo ssh://git@example.com:22/repo@main",
        "https://example.com/@scope/x?page=2&email=a@b.com file:///tmp/a@b/c http://[::1]:80/repo@main",
        "sort[key=length] decode[token=eos-dtype=float16] attention[key_padding_mask=True,num_tokens=128]",
        "KeyError: 'weight'. Invalid token: expected a name. Missing key: encoder.layers.0.weight",
        "3 passed. fatal: could not read Password for 'https://example.com': terminal prompts disabled",
        'curl -H "Authorization: Bearer $TOKEN" https://me:${PASSWORD}@a.org --password "$(cat file)"',
        "docker run -u 1000:1000 x; token = tokenizer.encode(text); DispatchKey::AutogradCPU",
        '{"bench_token": 1.234e-05, "custom_pass": "fuse_attention_2d"}',
        "key_shape=8x16x128 KEY_DTYPE=float16 MASK_TOKEN='[MASK]' token_embedding=token_embedding_table",
        "bert latency [token=bos_id1x]",
        "OLDPWD=/tmp --no-password database --password --verbose --password-file pw.txt --key length",
        "Cannot reach https://example.com: ask me@example.com, or http://cache:6379 as you@example.com",
        "git:https://gitea:3000/repo@feature/x git:https://git.example.com:7990/repo@release.next/x",
        "mysql db && mkdir -pv out; run -gpu cuda:2 --eos-token 128001 --password '$DB_PASSWORD'",
        "nightly:2026-12-24 is disabled for Somebody in /home/me/keys",
    ],
)
def test_ordinary_text_is_unchanged(text, monkeypatch):
    harmless = {"MAX_TOKENS": "128", "TOKENIZERS_PARALLELISM": "false", "GIT_AUTHOR_NAME": "Somebody"}
    harmless |= {"DEPLOY_KEY": "nightly", "AUTH": "disabled", "KEY": "/home/me/keys", "CACHE_KEY": SHA}
    for name, value in harmless.items():
        monkeypatch.setenv(name, value)
    assert scrub(text) == text


@pytest.mark.parametrize(
    "text",
    [
        *("m --password \\\n  {}", "m --password\t{}", "m --pwd {}", "m -password {}", "m --password -{}"),
        *("isql 'Uid=me;Pwd={}'", "UID=me;PWD={}", "DB_PW={} m", "API_KEY_VALUE={}", "USE_PASSWORD={}"),
        *("m --password '$ecretword'", "m --password=Summer[2026]{}", "m --token 123456789"),
        *("curl -su me:{} h", "curl -ume:{} h", "curl -u 'me:a {}' h", "curl -s me:{}@host/x"),
        *("redis-cli -h db -a {}", "mysql -p{}", "mysql \\\n -p'a {}'", "sshpass -p {} ssh h"),
        *("'https://me:a<{}@h.example/x'", 'https://me:a"{}@h.example/x', "https://me:a {}@h.example/x"),
        *("https://first.last:2026/{}@h.example/x", "https://me:2026/{}@gitserver/x"),
        *("https://me:2026#{}@git.example.com", "https://h/x?pwd={}", "https://h/x?access={}"),
        *("failed [token={}]", "Login[password={}]"),
        *("https://h/x?code={}", "https://h/x.whl?t={}", "LICENSE={}", "SERVICE_KEY=ecretword"),
    ],
)
def test_no_part_of_a_password_is_left(text):
    masked = scrub(text.format("Zq8xLeakMe"))
    assert "***" in masked
    assert not any(part in masked for part in ("Zq8x", "Leak", "ecretword", "Summer", "12345", "2026"))


@pytest.mark.parametrize(
    "name", ["test_sdpa[key_shape=8x16x128]", "attn[key_dtype=float8_e4m3fn]", "f[n=2,token=bos_id1x]"]
)
def test_a_cases_name_stays_whole(name):
    assert scrub_data({"case": name}) == {"case": name}
    assert terminal.plain(name).plain == name
    assert scrub(f"| {markdown.code(name)} |") == f"| `{name}` |"


def test_only_certain_secrets_are_masked_in_a_name():
    name = "login password=short https://me:pw@example.com"
    assert scrub_data({"series": name, "detail": name}) == {
        "series": "login password=short https://***@example.com",
        "detail": "login password=*** https://***@example.com",
    }


def test_an_ordinary_value_does_not_damage_other_text(monkeypatch):
    variables = {"KEY_DTYPE": "float16", "AWS_SECRET_ACCESS_KEY": "testing", "DB_PASSWORD": "linalg"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    text = "matmul[float16] torch.testing.assert_close torch.linalg.norm"
    assert scrub(f"{text} linalg.") == f"{text} ***."


@pytest.mark.parametrize(
    "repo", ["https://bot:tok123@gitea/repo", "http://gitea:2026/repo", "https://bot:a/b#c@h.example/r"]
)
@pytest.mark.parametrize("revision", ["feature/foo", "main", "v1.0.rc"])
def test_a_revision_is_not_mistaken_for_a_host(repo, revision):
    assert split_revision(f"{repo}@{revision}") == (repo, revision)
    assert split_revision(repo) is None


def test_an_archives_address_is_never_stored_with_its_query():
    with pytest.raises(TorchhoundError, match="would be stored"):
        portable("pkg @ https://h.example/pkg.whl?t=abc")


@pytest.mark.parametrize(
    ("line", "is_secret"),
    [
        ('os.environ["DB_PASSWORD"] = "Zq8xLeakMe77"', True),
        ('PASSWORD: str = "Zq8xLeakMe77"', True),
        ('PASSWORD = b"Zq8xLeakMe77"', True),
        ('os.environ.setdefault("API_TOKEN", "Zq8xLeakMe77")', True),
        ('def f(user, password: str = "hunter2"): ...', True),
        ('f({"api_key": "Zq8xLeakMe77"})', True),
        ("f()  # https://me:hunter2@example.com", True),
        ('MASK_TOKEN = "[MASK]"', False),
        ('KEY_LAYOUT, TARGET_KEY = "channels_last", "labels"', False),
        ('f(key_dtype="float8_e4m3fn", metric_key="eval_accuracy_top1")', False),
        ('f(best_key="eval_accuracy_top1", token=os.environ.get("HF_TOKEN", ""))', False),
    ],
)
def test_a_secret_in_a_suites_source_is_found(line, is_secret):
    assert source_holds_secret(line.encode()) is is_secret


def test_the_values_of_secret_variables_are_masked_in_each_spelling(monkeypatch):
    secret = 'wJal/rXU+tn "FE\\MI'
    monkeypatch.setenv("SERVICE_SECRET", secret)
    monkeypatch.setenv("DATABASE_URL", "postgresql://me:in%2Fside@db/x")
    monkeypatch.setenv("AIRFLOW_CONN_CHAT", json.dumps({"password": "connected"}))
    load_settings(values={"recipe": {"variables": {"LICENSE_KEY": "K-1234-ABCD", "USE_CUDA": "0"}}})

    said = (
        f"{secret} {quote(secret, safe='')} {json.dumps(secret)} {secret!r} in/side connected K-1234-ABCD 0"
    )

    assert scrub(said) == """*** *** "***" '***' *** *** *** 0"""


def test_any_password_in_an_address_is_found_whole():
    rng = random.Random(0)
    for _ in range(3000):
        password = "".join(rng.choices(string.ascii_letters + string.digits + "/#@?:+=!&" * 3, k=12))
        if "://" in f":{password}":
            continue
        place = rng.choice(["example.com", "127.0.0.1:8080", "git:81"]) + rng.choice(
            ["/r", "/r@v1.2", "/r?a=1"]
        )
        address = f"https://me:{password}@{place}"

        assert split_login(address) == (f"https://{place}", f"me:{password}")
        assert scrub(f"Cannot reach {address}: no") == f"Cannot reach https://***@{place}: no"
        assert encode_login(address) == f"https://me:{quote(password, safe='')}@{place}"


def test_masking_twice_changes_nothing_more(monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "t0ps3cret")
    parts = [
        "https://",
        "me:pw@",
        "a.org/",
        "?token=",
        "PASSWORD=",
        "--token ",
        "Authorization: ",
        "t0ps3cret",
    ]
    parts += [" ", " ", "\n", "'", '"', "abc123def", "&", ".", "***", "-u me:"]
    rng = random.Random(0)
    for _ in range(5000):
        once = scrub(" ".join("".join(rng.choices(parts, k=3)) for _ in range(2)))
        assert scrub(once) == once


@pytest.mark.parametrize(
    "piece",
    [
        "a",
        "://",
        "://a:@",
        "@a",
        "token=",
        'token="',
        "key-",
        "eyJ",
        "mysql ",
        " ",
        "curl ",
        "a[key=",
        "x.whl?",
        "-u 'a:",
    ],
)
def test_a_long_repetitive_text_does_not_hang(piece):
    assert scrub(f"https://a:{piece * 30_000}\n\nPASSWORD=abc").endswith("PASSWORD=***")


def test_users_code_keeps_its_credentials_and_gets_ours_only_when_passed(monkeypatch):
    ours = ["GITHUB_TOKEN", "AIRFLOW__CORE__FERNET_KEY", "AIRFLOW_CONN_MAIL", "AWS_SESSION_TOKEN"]
    for name in (*ours, "HF_TOKEN"):
        monkeypatch.setenv(name, "0a1b2c3d4e")
    monkeypatch.setenv("TORCHHOUND_REPO", "https://me:pw@example.com/repo")
    monkeypatch.setenv("TORCHHOUND_PASS_AWS_ACCESS_KEY_ID", "for-the-cases")
    load_settings()

    variables = inherited_variables()

    assert not variables.keys() & {*ours, "AWS_SECRET_ACCESS_KEY", "TORCHHOUND_REPO"}
    assert (variables["HF_TOKEN"], variables["AWS_ACCESS_KEY_ID"]) == ("0a1b2c3d4e", "for-the-cases")
    assert {"PATH", "AWS_DEFAULT_REGION", "TORCHHOUND_HOME"} <= variables.keys()
