"""Nothing after a day, and none of its labels, may change its scores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recmill.steps import DAILY
from tests.helpers import QUICK, jan, predictions, run_day

DAY = jan(9)
SETTINGS = QUICK | {
    "embeddings": ["item2vec", "node2vec", "eges"],
    "rankers": ["gbdt_lr", "wide_deep"],
    "training": {"days": 4},
}
ITEMS = {
    "path": "items.csv",
    "id": "item_id",
    "categorical": ["category"],
    "numeric": ["price"],
    "valid_from": "since",
}


def scores(shop, folder, first=None, **settings):
    shop.write(folder, **SETTINGS | {"items": ITEMS} | settings)
    if first:
        run_day(folder, first, DAILY[:2])
    run_day(folder, DAY, DAILY[:4])
    return predictions(folder, DAY)


def test_impressions(shop, tmp_path):
    events, items = shop.events, shop.items.assign(since="2023-01-01")
    plain = scores(
        replace(shop, events=events[events["time"].dt.day <= 9], items=items), tmp_path / "a"
    )

    day = events["time"].dt.day
    flipped = events.assign(clicked=np.where(day >= 9, 1 - events["clicked"], events["clicked"]))
    future = flipped[day > 9].assign(
        time=lambda rows: rows["time"] + pd.Timedelta(days=4), item_id="a first"
    )
    changes = [
        items.assign(since="2024-01-09 06:00", category="c0", price=1),
        items[:1].assign(item_id="a first"),
    ]
    other = replace(
        shop,
        events=pd.concat([flipped, future]).sample(frac=1, random_state=0),
        items=pd.concat([items, *changes]),
    )
    # A later day runs first, so its snapshots exist when this one is backfilled.
    changed = scores(other, tmp_path / "b", first=jan(15))

    assert (plain["label"] != changed["label"]).mean() > 0.99
    pd.testing.assert_frame_equal(
        plain.drop(columns="label"), changed.drop(columns="label"), check_exact=True
    )

    # The check can fail: the day before does matter.
    flipped.loc[day == 8, "clicked"] = 0
    flipped.loc[(day == 8) & (flipped["position"] == 1), "clicked"] = 1
    assert not np.allclose(
        plain["score"], scores(replace(other, events=flipped), tmp_path / "b")["score"], atol=1e-3
    )


def test_positives_only(shop, tmp_path):
    clicks = shop.events[shop.events["clicked"] == 1]
    log = {"path": "events", "user": "user_id", "item": "item_id", "time": "time"}
    settings = {"events": log, "items": None, "embeddings": [], "rankers": ["gbdt"]}
    plain = scores(
        replace(shop, events=clicks[clicks["time"].dt.day <= 9]), tmp_path / "a", **settings
    )
    future = clicks[clicks["time"].dt.day > 9].assign(item_id="a first")
    later = scores(replace(shop, events=pd.concat([clicks, future])), tmp_path / "b", **settings)
    pd.testing.assert_frame_equal(plain, later, check_exact=True)
    assert plain["label"].mean() == pytest.approx(0.2, abs=0.01)
    assert set(plain["item"][plain["label"] == 0]) <= set(
        clicks["item_id"][clicks["time"].dt.day < 9]
    )
