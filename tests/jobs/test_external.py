import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from jobs import external
from recmill import metrics
from recmill.errors import InputError
from tests.helpers import recmill

NAMES = {name: name for name in ("user", "item", "label", "score", "model")}


@pytest.fixture(scope="module")
def rows():
    """`coarse` knows only the page, which matters most. `fine` knows the rest, and not the page."""
    rng = np.random.default_rng(0)
    page, taste, noise = rng.integers(2, size=4000), rng.normal(size=4000), rng.normal(size=4000)
    shared = {
        "user": [f"{n:03}" for n in rng.integers(200, size=4000)],
        "item": np.arange(4000) % 50,
        "page": page,
    }
    frame = pd.DataFrame(shared).assign(
        label=(rng.random(4000) < expit(4 * page - 2 + 0.7 * taste)) * 1
    )
    scores = {"coarse": expit(4 * page - 2 + noise / 99), "fine": expit(taste)}
    return pd.concat(frame.assign(model=name, score=own) for name, own in scores.items())


def test_the_command_gives_the_librarys_metrics_and_names_simpsons_paradox(rows, tmp_path):
    rows.sample(frac=1, random_state=0).to_parquet(tmp_path / "p.parquet")
    found = json.loads(
        recmill("evaluate", "p.parquet", "--by", "page", "--json", cwd=tmp_path).stdout
    )
    own, fine = found["models"]["fine"], rows[rows["model"] == "fine"]
    for name, value in metrics.summary(fine["label"], fine["score"], fine["user"]).items():
        assert own[name]["value"] == pytest.approx(value)
    users = fine.reset_index().sort_values("score", ascending=False).groupby("user")
    lists = [list(u.index) for _, u in users], [list(u.index[u["label"] == 1]) for _, u in users]
    assert own["ndcg@10"]["value"] == pytest.approx(metrics.ndcg_at_k(*lists, 10))
    assert own["auc"]["low"] < own["auc"]["value"] < own["auc"]["high"]
    [reversal] = found["reversals"]
    assert reversal.startswith("Simpson's paradox: coarse has the higher AUC overall, but fine")
    assert (
        "Simpson's paradox" in recmill("evaluate", "p.parquet", "--by", "page", cwd=tmp_path).stdout
    )


def test_a_file_from_a_spreadsheet_gives_the_same(rows, tmp_path):
    rows = rows[:600].assign(score=rows["score"][:600].round(6))
    rows.to_csv(tmp_path / "clean.csv", index=False)
    saved = rows.assign(label=rows["label"].map({0: "FALSE", 1: "TRUE"})).rename(columns=str.title)
    saved.to_csv(tmp_path / "saved.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    with (tmp_path / "saved.csv").open("a") as file:
        file.write(";;;;;\r\n")
    clean, other = (
        external.read(tmp_path / f"{name}.csv", NAMES, []) for name in ("clean", "saved")
    )
    pd.testing.assert_frame_equal(clean, other)
    assert clean["user"].str.len().min() == 3


def test_ratings_get_errors(tmp_path):
    (tmp_path / "r.csv").write_text("user,label,score\na,4,3\nb,2,5\n")
    own = external.measured(external.read(tmp_path / "r.csv", NAMES, []), 10)["models"]["score"]
    assert [own[name]["value"] for name in ("rmse", "mae", "mape")] == pytest.approx(
        [5**0.5, 2, 0.875]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"user,label,scores\na,1,1", "no column 'score' .*did you mean 'scores'"),
        (b"user,label,score\na,1,high", "score has 'high'"),
        (b"user,label,score\na,1,\nb,0,1", "score is empty in 1 rows"),
        (b"user;label;score\na;1;1,250", "thousands or decimals"),
        (b"user,label,score\n", "no rows"),
        (b"user,label,score\n\xe9,1,1", "not utf-8"),
        (b"", "cannot be read"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "p.csv").write_bytes(text)
    with pytest.raises(InputError, match=message):
        external.read(tmp_path / "p.csv", NAMES, [])
