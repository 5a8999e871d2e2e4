"""Monitoring, reports, replay and review, on one shop whose ids and titles are hostile."""

import json
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import mlflow
import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

from jobs import compare, forget, replay, review, state
from jobs.runner import run_step
from recmill.errors import InputError
from recmill.metrics import auc
from recmill.steps import STEPS
from tests.helpers import SHORT, aliases, client, edit, jan, predictions, reopen, run_day, versions

TAG = "<script>alert(1)</script>$\\x$"
SETTINGS = SHORT | {"reports": True, "recall": ["popular", "item_cf"], "training": {"days": 3}}


@pytest.fixture(scope="module")
def hostile(shop):
    events = shop.events.assign(user_id=TAG + shop.events["user_id"].astype(str), note="plain")
    events["device"] = events["device"].astype(str) + TAG
    items = shop.items.assign(
        title="=1+1 " + TAG + shop.items["title"], category=TAG + shop.items["category"]
    )
    return replace(
        shop,
        events=events,
        items=items,
        users=shop.users.assign(user_id=TAG + shop.users["user_id"]),
    )


@pytest.fixture(scope="module")
def warm(hostile, tmp_path_factory):
    folder = tmp_path_factory.mktemp("watching")
    hostile.write(folder, **SETTINGS)
    state.prepare(reopen(folder), [jan(day) for day in range(1, 12)])
    for day in (8, 9):
        run_day(folder, jan(day))
    return folder


@pytest.fixture
def folder(warm, hostile):
    """Its champion is of January 9, and stays so."""
    hostile.write(warm, **SETTINGS)
    yield warm
    assert versions(warm)[aliases(warm)["champion"] - 1].tags["day"] == "2024-01-09"


class Page(HTMLParser):
    def __init__(self, folder, name):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed((folder / ".recmill/out/reports" / f"{name}.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_reports(folder):
    run_step(reopen(folder), STEPS["report_embeddings"], jan(7))
    daily, weekly = Page(folder, jan(9)), Page(folder, "2024-01-07-embeddings")
    for page in (daily, weekly):
        assert "script" not in page.tags and f"=1+1 {TAG}" in page.text
        assert all(link.startswith(("data:", "#")) for link in page.links)
    rows = predictions(folder, jan(9))
    assert "gbdt_lr (version 2) is the new champion: log loss is" in daily.text
    assert f"{auc(rows['label'], rows['score']):.4f}" in daily.text
    assert rows.sort_values("score").query("label == 1")["user"].iloc[0] in daily.text
    for text in (
        "against champion",
        f"mobile{TAG[:8]}",
        "Lorenz",
        "item_cf",
        "scores of gbdt_lr",
        "item:brand",
    ):
        assert text in daily.text

    run_day(folder, jan(9))
    [run] = client(folder).search_runs(["1"], "tags.report = '2024-01-09.html'")
    logged = mlflow.artifacts.load_text(f"{run.info.artifact_uri}/2024-01-09.html")
    assert logged == (folder / ".recmill/out/reports/2024-01-09.html").read_text()

    run_day(folder, jan(1))
    assert "No ranker was trained: too little history" in Page(folder, jan(1)).text


@pytest.fixture
def hook():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


@pytest.mark.parametrize(
    ("file", "how", "reason"),
    [
        ("events/2024-01-10.csv", lambda rows: rows[::2], "rows, where about"),
        (
            "events/2024-01-10.csv",
            lambda rows: rows.assign(device=None),
            "context:device is filled in 0%",
        ),
        (
            "events/2024-01-10.csv",
            lambda rows: rows.eval("clicked = 1 - clicked"),
            "go against the past's",
        ),
        (
            "events/2024-01-10.csv",
            lambda rows: rows.assign(clicked=0),
            "0.0% of its rows are positive",
        ),
        (
            "events/2024-01-10.csv",
            lambda rows: rows.assign(user_id="0" + rows["user_id"]),
            "unseen users",
        ),
        ("items.csv", lambda rows: rows.assign(brand=None), "item:brand is filled in 0%"),
    ],
    ids=["half gone", "null column", "flipped", "no clicks", "other ids", "null attribute"],
)
def test_broken_data_blocks_promotion_and_calls_the_hook_once(folder, hook, file, how, reason):
    edit(folder, schedule={"webhook": hook[0]})
    how(pd.read_csv(folder / file)).to_csv(folder / file, index=False)
    run_day(folder, jan(10))
    run_step(reopen(folder), STEPS["monitor"], jan(10))
    [message] = hook[1]
    assert reason in message["text"] and message["day"] == "2024-01-10"
    assert "The data looks broken, so nothing was promoted" in Page(folder, jan(10)).text
    assert (
        json.loads((folder / ".recmill/out/latest.json").read_text())["lists"]["day"]
        == "2024-01-09"
    )


def with_context(folder, hostile, values, **settings):
    events = {
        "path": "events",
        "user": "user_id",
        "item": "item_id",
        "time": "time",
        "label": "clicked",
    }
    planted = replace(hostile, events=hostile.events.assign(note=values))
    planted.write(folder, **SETTINGS | {"events": events | {"context": ["note"]}} | settings)
    return reopen(folder)


def test_a_column_that_gives_the_label_away_stops_the_run(folder, hostile):
    seconds = hostile.events["clicked"] * np.random.default_rng(0).integers(
        300, size=len(hostile.events)
    )
    with pytest.raises(InputError, match="context:note: alone it has an AUC"):
        run_step(with_context(folder, hostile, seconds), STEPS["train"], jan(9))
    edit(folder, monitor={"allow": ["context:note"]})
    assert run_step(reopen(folder), STEPS["train"], jan(9))


def test_replay_gains_nothing_from_a_feature_that_knows_the_future(folder, hostile):
    """The code gives a row's label to any model that has learned from the rows of its moment."""
    events, rng = hostile.events, np.random.default_rng(0)
    moment = events["time"].dt.floor("4h")
    timed = replace(hostile, events=events.assign(time=moment))
    code = pd.factorize(moment)[0] * 2 + events["clicked"]
    planted = with_context(
        folder, timed, "c" + pd.Series(rng.permutation(code.max() + 1)[code]).astype(str)
    )
    choice, days = compare.chosen(planted, ["lr"])[0], [jan(9), jan(10), jan(11)]
    tables, names = replay.scored(planted, days, choice, ["never", "weekly", "daily", "100"])
    for table in tables.values():
        assert all(0.6 < auc(table["label"], table[f"score:{name}"]) < 0.78 for name in names)
    first, last = tables[jan(9)], tables[jan(11)]
    assert (
        first["score:never"] == first["score:daily"] and last["score:never"] == last["score:weekly"]
    )
    assert last["score:never"] != last["score:daily"]

    # A split that pays no heed to time does gain, and says what it is.
    table = compare.compare(planted, jan(11), ["gbdt"], "holdout")
    assert table.title.startswith("NOT ORDERED IN TIME")
    assert float(next(iter(table.columns[2].cells)).split()[0]) > 0.9


def test_replay_prints_and_plots(folder):
    text = replay.replay(reopen(folder), [jan(9), jan(10)], None, None)
    assert [line.split()[0] for line in text.splitlines()] == [
        "Cadence",
        "never",
        "weekly",
        "daily",
    ]
    assert len(Page(folder, "replay-gbdt_lr-2024-01-09-2024-01-10").links) == 3
    with pytest.raises(InputError, match="cannot learn online"):
        replay.replay(reopen(folder), [jan(9)], None, ["500"])


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.csv"])
def test_a_review_is_blind_safe_and_recorded(folder, tmp_path, name):
    project, sheet = reopen(folder), tmp_path / name
    review.export(project, ["champion", "1"], sheet, 30, 5)
    rows = pd.read_csv(sheet) if name.endswith("csv") else pd.read_excel(sheet)
    if name.endswith("xlsx"):
        assert {cell.data_type for row in load_workbook(sheet).active for cell in row} <= {"s", "n"}
    assert all(
        rows[column].str.startswith("1. =1+1").all() for column in ("history", "left", "right")
    )
    with pytest.raises(InputError, match="No answer"):
        review.record(project, [sheet])

    # The reviewer prefers whichever list was really published, which is the champion's.
    titles = pd.read_csv(folder / "items.csv").set_index("item_id")["title"]
    published = pd.read_parquet(folder / ".recmill/out/recommendations/day=2024-01-09").query(
        "rank <= 5"
    )
    lines = published["rank"].astype(str) + ". " + published["item"].map(titles)
    left = rows["left"].isin(lines.groupby(published["user"]).agg("\n".join))
    assert 0.3 < left.mean() < 0.7
    rows = rows.assign(
        better=np.where(left, "Left ", "RIGHT"),
        left_score=2.5 + 2 * left,
        right_score=4.5 - 2 * left,
    )
    rows = rows.astype({"bad": object, "note": object})
    rows.loc[0, ["bad", "note"]] = "both", "déjà vu"
    rows[::-1].to_csv(
        tmp_path / "back.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig"
    )
    review.record(project, [tmp_path / "back.csv"])
    old, new = (client(folder).get_run(v.run_id).data.metrics for v in versions(folder)[:2])
    assert new["review_preference"] == 1 - old["review_preference"] > 0.9
    assert 0.7 < new["review_preference_low"] < 0.95 and new["review_score_gain"] > 1.7
    assert (
        new["review_bad_cases"] == 1 and "against version 1" in versions(folder)[1].tags["review"]
    )

    rows.assign(better="first").to_csv(tmp_path / "back.csv", index=False)
    with pytest.raises(InputError, match="has better first"):
        review.record(project, [tmp_path / "back.csv"])
    with pytest.raises(InputError, match="name a new"):
        review.export(project, ["champion", "1"], sheet, 30, 5)


@pytest.mark.skipif(not shutil.which("chromium"), reason="scripts/install-test-tools has Chromium")
def test_the_page_fits_a_phone(folder):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 375, "height": 700})
        page.goto((folder / ".recmill/out/reports/2024-01-09.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_forget_withdraws_the_pages_that_show_a_user(folder):
    rows = predictions(folder, jan(9))
    user = rows.sort_values("score").query("label == 1")["user"].iloc[0]
    forget.forget(reopen(folder), [user])
    assert not list((folder / ".recmill").rglob("2024-01-09.html"))
    assert (folder / ".recmill/out/reports/2024-01-07-embeddings.html").exists()
