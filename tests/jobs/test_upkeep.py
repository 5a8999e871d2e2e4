"""`prune`, `forget` and the memory budgets."""

import mlflow
import pandas as pd
import pyarrow.parquet as pq
import pytest

from jobs import forget, graph, overrides, prune
from recmill.simulator import simulate
from tests.helpers import QUICK, SHORT, aliases, client, edit, jan, reopen, run_day, versions


def files(folder):
    return set((folder / ".recmill").rglob("*.parquet"))


def test_prune(tmp_path, capsys, caplog):
    simulate(90_000, days=29).write(tmp_path, **SHORT, retention={"days": 1})
    for day in (8, 9, 10, 29):
        run_day(tmp_path, jan(day))
    assert aliases(tmp_path) == {"champion": 4, "previous": 3}
    litter = tmp_path / ".recmill/warehouse/rows/data/killed/rows.parquet"
    litter.parent.mkdir()
    litter.write_text("half")
    before = files(tmp_path)

    prune.prune(reopen(tmp_path), confirmed=False)
    assert "shop-ranker, with artifacts: versions 1, 2\n" in capsys.readouterr().out
    assert (files(tmp_path), len(versions(tmp_path))) == (before, 4)

    old_run = versions(tmp_path)[0].run_id
    prune.prune(reopen(tmp_path), confirmed=True)
    assert [int(version.version) for version in versions(tmp_path)] == [3, 4]
    assert versions(tmp_path, "shop-eges")[0].tags["day"] == "2024-01-07"  # `previous` has it.
    assert [file.path for file in client(tmp_path).list_artifacts(old_run)] == [
        "health.json",
        "importance.json",
    ]
    assert "auc" in client(tmp_path).get_run(old_run).data.metrics
    removed = {str(path) for path in before - files(tmp_path)}
    assert str(litter) in removed
    assert any("counts/data" in path for path in removed)
    assert [path.name for path in (tmp_path / ".recmill/out/predictions").iterdir()] == [
        "day=2024-01-29"
    ]
    rows = pd.DataFrame({"user": ["u1"], "item": ["i1"]})
    assert 0 < mlflow.pyfunc.load_model("models:/shop-ranker@previous").predict(rows)[0] < 1

    with caplog.at_level("INFO", "recmill"):
        run_day(tmp_path, jan(29))
    assert not [
        m for m in caplog.messages if m.startswith(("Reading", "Clean", "Build", "Train", "Join"))
    ]
    prune.prune(reopen(tmp_path), confirmed=True)
    assert "nothing to remove" in capsys.readouterr().out


def test_forget(shop, tmp_path, caplog):
    shop.write(tmp_path, **SHORT | {"rankers": [{"model": "wide_deep", "members": 1}]})
    user, other = shop.events["user_id"].value_counts().index[:2]
    with (tmp_path / "events" / "2024-01-08.csv").open("a") as log:
        log.write(f"{user},i1,never,mobile,1,1,0.5\n")
    for day in (8, 9):
        run_day(tmp_path, jan(day))
    assert aliases(tmp_path) == {"champion": 2, "previous": 1}

    def holding(root):
        """The files under `root` in which the id is a value, or is quoted in one."""
        frames = {
            p: pq.read_table(p, partitioning=None).to_pandas() for p in root.rglob("*.parquet")
        }
        texts = {p: frame.select_dtypes(object).astype(str) for p, frame in frames.items()}
        return [
            p
            for p, text in texts.items()
            if any(text[c].str.contains(rf"\b{user}\b").any() for c in text)
        ]

    def champion():
        client(tmp_path)
        rows = pd.DataFrame({"user": [user, "stranger", other], "item": "i1"})
        return mlflow.pyfunc.load_model("models:/shop-ranker@champion").predict(rows)

    home, before = tmp_path / ".recmill", champion()
    assert holding(home / "warehouse") and holding(home / "out") and before[0] != before[1]
    with caplog.at_level("INFO", "recmill"):
        forget.forget(reopen(tmp_path), [user])
    assert caplog.messages[-1].endswith("still hold them: 1, 2")
    assert list(champion()) == pytest.approx([before[1], before[1], before[2]], abs=1e-6)
    assert holding(home / "warehouse") == holding(home / "out") == []
    assert user not in (home / "forgotten.json").read_text()

    overrides.rollback(reopen(tmp_path), None)
    assert champion()[0] == pytest.approx(champion()[1], abs=1e-6)
    edit(tmp_path, rankers=QUICK["rankers"])
    run_day(tmp_path, jan(10))
    assert holding(home / "warehouse") == holding(home / "out") == []
    assert {
        path.relative_to(home / "artifacts").parts[0] for path in holding(home / "artifacts")
    } == {version.run_id for version in versions(tmp_path)[:2]}


def test_trainers_sample_down_to_their_budgets(shop, tmp_path):
    budgets = {"training": {"days": 4, "max_rows": 4000}, "graph": {"max_events": 1000}}
    shop.write(tmp_path, **SHORT | budgets)
    run_day(tmp_path, jan(9))
    logged = client(tmp_path).get_run(versions(tmp_path)[0].run_id).data.metrics
    assert logged["fit_train_rows"] + logged["fit_valid_rows"] == pytest.approx(4000, rel=0.05)
    week = graph.graph(reopen(tmp_path), jan(7))
    assert len(graph.steps(week)) == pytest.approx(1000, rel=0.3)
    assert sum(pq.read_table(week.path / "edges")["weight"].to_pylist()) > 1500
