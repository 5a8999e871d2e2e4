import pytest

from recmill.credentials import expanded, redacted
from recmill.errors import InputError


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at postgresql://me:p@ss@db/x, a@b", "at postgresql://***@db/x, a@b"),
        ("https://host/?a=1&access_token=abc&b=2", "https://host/?a=1&access_token=***&b=2"),
        ("models:/shop-ranker@champion", "models:/shop-ranker@champion"),
    ],
)
def test_redaction(text, shown):
    assert redacted(text) == shown


def test_expansion(monkeypatch):
    monkeypatch.setenv("SET", "x")
    assert expanded("a$b:${SET}") == "a$b:x"
    with pytest.raises(InputError, match="UNSET_NAME is not set"):
        expanded("${UNSET_NAME}")
