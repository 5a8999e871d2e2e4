"""What two ordinary days leave in MLflow and under `out/`."""

import json
import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors
from mlflow.exceptions import MlflowException

from recmill import metrics
from tests.helpers import QUICK, aliases, client, jan, predictions, recmill, run_day, versions


@pytest.fixture(scope="module")
def folder(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("a shop é")
    shop.write(folder, threads=1, timezone="America/New_York", gate=QUICK["gate"])
    done = recmill("run", "--from", jan(8), "--to", jan(9), cwd=folder)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return folder


def load(folder, uri):
    client(folder)
    return mlflow.pyfunc.load_model(f"models:/{uri}")


def test_every_ranker_is_a_version_with_metrics_and_lineage(folder):
    found = [v for v in versions(folder) if v.tags["gate"] != "refresh"]
    assert [(v.tags["day"], v.tags["model"]) for v in found] == [
        (str(jan(d)), m) for d in (8, 9) for m in ("gbdt_lr", "wide_deep")
    ]
    for version in found[2:]:
        run = client(folder).get_run(version.run_id).data
        rows = predictions(folder, jan(9)).query(f"model == '{version.tags['model']}'")
        for name, value in metrics.summary(rows["label"], rows["score"], rows["user"]).items():
            assert run.metrics[name] == pytest.approx(value)
        assert run.metrics["auc"] > run.metrics["popularity_auc"] > 0.55
        assert run.metrics["champion_auc"] > 0.6
        assert run.params["model"] == version.tags["model"]
        assert (version.tags["train_end"], version.tags["test_start"]) == (
            "2024-01-08",
            "2024-01-09",
        )
        assert json.loads(version.tags["embeddings"]) == {
            f"shop-{m}": [1] for m in ("item2vec", "node2vec", "eges")
        }
        assert "champion's" in version.tags["gate_reason"]
    latest = json.loads((folder / ".recmill" / "out" / "latest.json").read_text())
    assert (latest["day"], latest["champion"]["version"]) == (
        "2024-01-09",
        aliases(folder)["champion"],
    )


def test_the_predictions_table_has_every_row_of_the_day(folder, shop):
    rows, log = predictions(folder, jan(9)), shop.events[shop.events["time"].dt.day == 9]
    assert list(rows) == ["user", "item", "time", "label", "model", "score"]
    assert len(rows) == 2 * len(log.drop_duplicates(["user_id", "item_id", "time"]))
    assert rows["time"].dt.tz_localize(None).min() == log["time"].min()


def with_context(rows, shop):
    log = shop.events.rename(columns={"user_id": "user", "item_id": "item"}).drop_duplicates(
        ["user", "item", "time"], keep=False
    )
    log["time"] = log["time"].dt.tz_localize("America/New_York")
    return rows.merge(log.astype({"user": str, "item": str}), on=["user", "item", "time"])


def test_the_state_of_the_day_before_reproduces_the_table(folder, shop, tmp_path):
    assert recmill("state", tmp_path / "state", "--day", jan(8), cwd=folder).returncode == 0
    loaded = {
        v.tags["model"]: load(folder, f"shop-ranker/{v.version}") for v in versions(folder)[2:4]
    }
    for name, model in loaded.items():
        rows = with_context(predictions(folder, jan(9)).query(f"model == '{name}'"), shop)
        before = model.unwrap_python_model().with_state(tmp_path / "state")
        np.testing.assert_allclose(before.predict(None, rows), rows["score"], atol=1e-5)
        assert not np.allclose(
            model.predict(rows[["user", "item", "time", "device", "position"]]),
            rows["score"],
            atol=1e-3,
        )


def test_it_takes_raw_ids_and_any_spelling_of_time_and_context(folder):
    model = load(folder, "shop-ranker/4")
    rows = pd.DataFrame(
        {"user": ["u1", "stranger", "u1"], "item": ["i1", "i2", "unheard of"]}, index=[9, 3, 3]
    )
    scores = model.predict(rows)
    assert scores.shape == (3,)
    assert ((scores > 0) & (scores < 1)).all()
    np.testing.assert_allclose(model.predict(rows[::-1]), scores[::-1], atol=1e-6)
    with pytest.raises(MlflowException, match=r"missing inputs \['item'\]"):
        model.predict(rows[["user"]])
    noon = pd.Timestamp("2024-01-10 12:00", tz="America/New_York")
    for time in [
        noon,
        noon.tz_convert("UTC"),
        noon.tz_localize(None),
        "2024-01-10 12:00",
        noon.isoformat(),
        noon.value // 10**6,
        None,
    ]:
        np.testing.assert_allclose(model.predict(rows.assign(time=time)), scores, atol=1e-6)
    top = [model.predict(rows.assign(position=position)) for position in (1, 1.0, "1")]
    assert np.array_equal(top[0], top[1]) and np.array_equal(top[0], top[2])
    assert (top[0] > model.predict(rows.assign(position=4))).all()


def test_versions_stand_alone_and_do_not_share_code(folder, tmp_path):
    script = """
import sys
class Absent:
    def find_spec(name, *_):
        if name in "recmill models features embeddings jobs torch pyspark numba".split():
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
import mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
rows = pandas.DataFrame({"user": ["u1"], "item": ["i1"]})
loaded = [mlflow.pyfunc.load_model(f"models:/shop-ranker/{n}") for n in (4, 1)]
assert len({type(model.unwrap_python_model()) for model in loaded}) == 2
print(*(model.predict(rows)[0] for model in loaded))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, client(folder).tracking_uri],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    rows = pd.DataFrame({"user": ["u1"], "item": ["i1"]})
    own = [load(folder, f"shop-ranker/{n}").predict(rows)[0] for n in (1, 4)]
    assert list(map(float, done.stdout.split()[-2:])) == pytest.approx(own[::-1])
    assert not [
        f
        for f in (folder / ".recmill" / "artifacts").rglob("*")
        if f.suffix in (".pkl", ".pt", ".pickle")
    ]


@pytest.mark.parametrize("method", ["item2vec", "node2vec", "eges"])
def test_snapshots_load_as_keyed_vectors(folder, method):
    model = load(folder, f"shop-{method}@champion")
    keyed = model.unwrap_python_model().keyed_vectors()
    assert isinstance(keyed, KeyedVectors)
    assert len(keyed.most_similar("i1")) == 10
    assert any(keyed.get_vecattr(key, "cold") for key in keyed.index_to_key) == (method == "eges")
    vectors = model.predict(pd.DataFrame({"item": ["i1", "unheard of"]}))
    assert np.array_equal(vectors[0], keyed["i1"]) and np.isnan(vectors[1]).all()
    logged = client(folder).get_run(versions(folder, f"shop-{method}")[0].run_id).data.metrics
    assert logged.keys() >= {"link_auc", "hit_rate_at_10", "coverage"}


def test_a_rerun_builds_and_registers_nothing(folder):
    def everything():
        return (
            sorted((folder / ".recmill" / "warehouse").rglob("*")),
            [v.tags for v in versions(folder)],
            aliases(folder),
        )

    before = everything()
    run_day(folder, jan(9))
    run_day(folder, jan(8))
    assert everything() == before
