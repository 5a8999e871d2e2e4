import subprocess
import sys
from pathlib import Path

import pytest

from recmill.config import load
from recmill.errors import InputError

ROOT = Path(__file__).parents[2]
LEAST = "name: a\nevents: {path: log.csv, user: u, item: i, time: t}\n"


def loaded(folder, text):
    (folder / "recmill.yaml").write_text(text)
    return load(folder / "recmill.yaml")


def test_defaults_and_paths_beside_the_config(tmp_path):
    config = loaded(tmp_path, "\ufeff" + LEAST)
    assert (config.events.path, config.home) == (tmp_path / "log.csv", tmp_path / ".recmill")
    assert [choice.model for choice in config.rankers] == ["gbdt_lr", "wide_deep"]
    assert [choice.model for choice in config.embeddings] == ["item2vec", "node2vec", "eges"]


def test_a_model_is_a_name_or_a_name_with_options(tmp_path):
    config = loaded(tmp_path, LEAST + "rankers: [gbdt, {model: gbdt, name: small, leaves: 4}]")
    assert [(c.name, c.options) for c in config.rankers] == [("gbdt", {}), ("small", {"leaves": 4})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEAST + "timezon: UTC", "unknown key 'timezon'; did you mean 'timezone'"),
        (LEAST.replace("time:", "tmie:"), "events: unknown key 'tmie'; did you mean 'time'"),
        (LEAST + "timezone: Mars/Base", "not a zone name"),
        (LEAST + "rankers: [gbdt, gbdt]", "listed twice"),
        (LEAST + "gate: {margin: .nan}", "gate.margin"),
        (LEAST.replace("name: a", "name: a'b"), "name"),
        (LEAST.replace("}", ", context: [u]}"), "cannot be context"),
        ("name: a", "events: Field required"),
        ("name: [", "not valid YAML"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, text)


def test_the_reference_page_is_current():
    script = [sys.executable, ROOT / "scripts" / "config_reference.py"]
    page = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    assert page == (ROOT / "docs" / "config.md").read_text(), "run `make docs`"


def test_ids_that_look_like_numbers_stay_as_written(tmp_path):
    (tmp_path / "recmill.yaml").write_text(
        "name: a\nevents: {path: x, user: u, item: i, time: t}\ntraining: {max_rows: 1_000}\n"
        "recommend: {deny: [007, 0123, 12, 1.50]}"
    )
    config = load(tmp_path / "recmill.yaml")
    assert (config.recommend.deny, config.training.max_rows) == (
        ["007", "0123", "12", "1.50"],
        1000,
    )
