"""What `failclass classify` prints and stores holds no secret, and still reads as the error."""

import pytest

from failclass import _cli

SECRET = "s3cr3tV4lu3s3cr3tV4lu3"


@pytest.fixture
def kept(tmp_path, capsys):
    def kept(text):
        log, history = tmp_path / "log", tmp_path / "history"
        log.write_text(f"ValueError: {text}\n")
        _cli.main(["classify", str(log), "--history", str(history), "--explain"])
        return capsys.readouterr().out + history.read_text()

    return kept


@pytest.mark.parametrize(
    "leak",
    [
        "password:  X",
        "password   =   X",
        "password      X",
        "'password' => 'X'",
        "api_key\tX",
        "api_key ........ X",
        "api_key........X",
        "API key: X",
        "Incorrect API key provided: X",
        "Secret Access Key: X",
        "password=a,X",
        "password=a&X",
        "password=a;b'X",
        '"password": "a\\"b X"',
        "--password a,X",
        "Authorization: ApiKey X",
        "Cookie: theme=dark; sid=X",
        "Set-Cookie: sid=X; Path=/",
        "{'Cookie': 'theme=dark; sid=X'}",
        "cookies={'theme': 'dark', 'sid': 'X'}",
        "<Cookie sid=X for example.org/>",
        "curl --cookie 'a=b; sid=X'",
        "JSESSIONID=X",
        "https://example.org/a?key=X",
        "sk_live_X",
        "rk_test_X",
        "pypi-X",
        "npm_X",
    ],
)
def test_a_secret_is_masked(kept, leak):
    shown = kept(leak.replace("X", SECRET))
    assert "***" in shown and SECRET[:6] not in shown


@pytest.mark.parametrize(
    "text",
    [
        "eos_token:  2 is out of range",
        "the API key is missing",
        "could not refresh the token...",
        "npm_config_cache is unset",
        "tokenizer_type ...... GPT2BPETokenizer",
        "cookie jar is full",
    ],
)
def test_other_text_stays(kept, text):
    assert text in kept(text)


def test_what_follows_a_secret_stays(kept):
    assert "token=***, timeout=5" in kept(f"token={SECRET}, timeout=5")
