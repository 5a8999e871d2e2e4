"""`recmill init`, `check` and `schema`."""

import json
import socket
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from benchmarks.common import ROOT, data
from jobs.check import check
from jobs.draft import draft
from recmill.config import load
from recmill.errors import InputError
from tests.helpers import QUICK, edit, project, recmill


def drafted(folder, **files):
    draft(files, "utf-8", folder / "recmill.yaml")
    return load(folder / "recmill.yaml")


def test_a_draft_finds_the_roles_leaves_outcomes_out_and_passes_the_check(shop, tmp_path, capsys):
    log = shop.events.assign(**{"x: #1": shop.events["clicked"] * 7})
    log.rename(columns={"user_id": "Customer No."}).to_csv(
        tmp_path / "log.csv", sep=";", decimal=",", index=False
    )
    shop.items.assign(total_sales=range(len(shop.items))).to_excel(
        tmp_path / "items.xlsx", index=False
    )
    config = drafted(tmp_path, events=tmp_path / "log.csv", items=tmp_path / "items.xlsx")
    events, items = config.events, config.items
    assert (events.user, events.item, events.time, events.label) == (
        "Customer No.",
        "item_id",
        "time",
        "clicked",
    )
    assert events.context == ["device", "position"]
    assert (items.categorical, items.multi, items.title) == (
        ["category", "brand"],
        {"tags": "|"},
        "title",
    )
    assert [n.column for n in items.numeric] == ["price"]
    text = (tmp_path / "recmill.yaml").read_text()
    assert "give the label away: probability, x: #1" in text and "future: total_sales" in text
    with pytest.raises(InputError, match="exists"):
        drafted(tmp_path, events=tmp_path / "log.csv")
    assert (tmp_path / "recmill.yaml").read_text() == text

    edit(tmp_path, rankers=["gbdt"], recall=[], embeddings=[])
    check(load(tmp_path / "recmill.yaml"))
    shown = " ".join(capsys.readouterr().out.split())
    for expected in (
        f"{len(log):,} rows, from all",
        "2024-01-01 to 2024-01-11",
        f"Users {log['user_id'].nunique()};",
        f"Positive {log['clicked'].mean():.1%}",
        "cover 100.0% of the events",
        "recmill run --day 2024-01-11",
    ):
        assert expected in shown
    assert not list(config.home.iterdir())


@pytest.mark.parametrize("name", ["kuairand", "retail", "movietweetings"])
def test_the_drafts_of_the_public_logs_are_the_examples(name, tmp_path):
    example = load(ROOT / "examples" / f"{name}.yaml").events
    found = drafted(tmp_path, events=data(name) / example.path.name).events
    assert (found.label, found.context, found.time) == (
        example.label,
        example.context,
        example.time,
    )
    assert (found.user, bool(found.where)) == (example.user, bool(example.where))
    assert found.item == ("item" if example.columns else example.item)


def test_the_check_names_every_problem_at_once(tmp_path):
    files = {"log.csv": "u,i,t,y\nu,007,20240101,see\n", "items.csv": "id\n7\n"}
    opened = project(
        tmp_path,
        files,
        {"label": "y = 'buy'"},
        items={"path": "items.csv", "id": "id"},
        users={"path": "users.csv", "id": "id"},
        rankers=[{"model": "gbdt", "tree": 3}],
        mlflow={"uri": f"sqlite:///{tmp_path}/nowhere/x.db"},
    )
    with pytest.raises(InputError) as raised:
        check(opened.config)
    for text in (
        "did you mean 'trees'",
        "mlflow.uri",
        "no row is positive",
        "'7', but not the log's '007'",
        "users.csv: no such file",
    ):
        assert text in str(raised.value)


def test_the_check_names_a_missing_java_and_a_dead_server(tmp_path):
    with socket.socket() as deaf:  # It holds the port, and does not listen.
        deaf.bind(("127.0.0.1", 0))
        uri = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        project(tmp_path, {"log.csv": "u,i,t\nu,i,20240101\n"}, **QUICK, mlflow={"uri": uri})
        done = recmill("check", cwd=tmp_path, env={"PATH": "", "JAVA_HOME": ""})
    assert done.returncode == 2 and f"{uri} does not answer" in done.stderr
    assert "Connection refused" in done.stderr
    assert "needs Java 17" in done.stderr or (Path(sys.prefix) / "java").exists()


def test_the_schema_is_published_and_fits_the_examples():
    schema = json.loads(recmill("schema").stdout)
    assert schema == json.loads((ROOT / "docs" / "config.schema.json").read_text())
    for file in (ROOT / "examples").glob("*.yaml"):
        jsonschema.validate(config := yaml.safe_load(file.read_text()), schema)
        load(file)
    jsonschema.validate(config | {"rankers": ["lr", {"model": "fm", "dim": 8}]}, schema)
    with pytest.raises(jsonschema.ValidationError, match="ranker"):
        jsonschema.validate(config | {"ranker": []}, schema)
