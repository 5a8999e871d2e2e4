"""`recmill up`, driven as its users drive it. The tests share one running project, in order."""

import json
import os
import re
import shutil
import signal
import sys
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from threading import Thread
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import psutil
import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from jobs import state
from recmill.days import shift, start_of, window
from recmill.simulator import simulate
from tests.helpers import SHORT, aliases, client, predictions, recmill, reopen, versions
from tests.production.servers import Airflow, free_port, running, until

pytestmark = pytest.mark.slow

# A zone with daylight saving, in which midnight will not come while the tests run.
ZONE = next(z for z in ("America/New_York", "Europe/Berlin") if datetime.now(ZoneInfo(z)).hour < 22)
YESTERDAY = shift(datetime.now(ZoneInfo(ZONE)).date(), -1)
OLD_DAYS = window(shift(YESTERDAY, -1), 7)
"""With yesterday, they always span two weeks' snapshots."""


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    folder, posts = tmp_path_factory.mktemp("up"), []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    webhook = ThreadingHTTPServer(("127.0.0.1", 0), Webhook)
    Thread(target=webhook.serve_forever, daemon=True).start()
    schedule = {
        "ready": "marker",
        "marker": "events/%Y-%m-%d.csv",
        "wait_hours": 0.002,
        "poll_minutes": 0.05,
        "retry_minutes": 0.05,
        "webhook": f"http://127.0.0.1:{webhook.server_port}/hook",
    }
    simulate(50_000, days=18, first_day=shift(YESTERDAY, -17)).write(
        folder, **SHORT, timezone=ZONE, schedule=schedule
    )
    state.prepare(reopen(folder), window(YESTERDAY, 19))  # Only to save time.

    ports, log = (free_port(), free_port()), folder / "up.log"
    command = [
        sys.executable,
        "-m",
        "jobs",
        "up",
        "--airflow-port",
        ports[0],
        "--mlflow-port",
        ports[1],
    ]
    with running(command, log, cwd=folder) as process:
        until(lambda: "Ctrl-C" in log.read_text() or process.poll(), 300, "recmill up")
        url, password, mlflow_url = re.search(
            r"(http\S+) .* password (\S+)\)\nMLflow +(\S+)", log.read_text()
        ).groups()
        yield SimpleNamespace(
            folder=folder,
            process=process,
            airflow=Airflow(url, password),
            mlflow=mlflow_url,
            posts=posts,
        )
    webhook.shutdown()


def family(up):
    return psutil.Process(up.process.pid).children(recursive=True)


def check_backfilled(up):
    runs = up.airflow.finished("shop_daily", "backfill", len(OLD_DAYS), 900)
    runs += up.airflow.finished("shop_daily", "scheduled", 1)
    assert {run["state"] for run in runs} == {"success"}
    found = versions(up.folder)
    days = sorted(version.tags["day"] for version in found if version.tags["gate"] != "refresh")
    assert days == list(map(str, [*OLD_DAYS, YESTERDAY]))
    assert found[aliases(up.folder)["champion"] - 1].tags["day"] == str(YESTERDAY)
    weeks = [version.tags["day"] for version in versions(up.folder, "shop-eges")]
    assert len(weeks) == len(set(weeks))
    for day in (OLD_DAYS[0], YESTERDAY):
        assert set(predictions(up.folder, day)["time"].dt.date) == {day}


def test_it_asks_for_a_login_and_listens_on_loopback_only(up):
    assert requests.get(f"{up.airflow.url}/api/v2/dags").status_code == 401
    guess = {"username": "admin", "password": "admin"}
    assert requests.post(f"{up.airflow.url}/auth/token", json=guess).status_code == 401
    until(lambda: up.airflow.runs("shop_daily", "scheduled"), 120, "the scheduled run")
    addresses = set()
    for member in family(up):
        try:
            addresses |= {c.laddr.ip for c in member.net_connections() if c.status == "LISTEN"}
        except psutil.NoSuchProcess:
            continue
    assert addresses and all(ip_address(a.removeprefix("::ffff:")).is_loopback for a in addresses)
    assert "running already" in recmill("up", cwd=up.folder).stderr


def test_a_backfill_from_the_ui_newest_first(up):
    chromium = shutil.which("chromium") or pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            locale="en-US", timezone_id=ZONE, viewport={"width": 1600, "height": 1000}
        )
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        page.goto(f"{up.airflow.url}/dags/shop_daily")
        page.locator("input[name=username]").fill("admin")
        page.locator("input[name=password]").fill(up.airflow.password)
        page.locator("button[type=submit]").click()
        page.get_by_role("link", name="Dags", exact=True).first.wait_for()
        page.goto(f"{up.airflow.url}/dags/shop_daily")
        page.get_by_role("button", name="Trigger").first.click()
        page.get_by_text("Backfill", exact=True).click()
        for day, time in ((OLD_DAYS[0], "00:00"), (OLD_DAYS[-1], "23:59")):
            page.get_by_text("Select date and time").first.click()
            picker = page.get_by_role("dialog").last
            picker.get_by_placeholder("YYYY/MM/DD").fill(f"{day:%Y/%m/%d}")
            picker.get_by_placeholder("HH:mm").fill(time)
            page.get_by_text("Date Range").click()
            expect(page.get_by_placeholder("HH:mm").filter(visible=True)).to_have_count(0)
        page.locator("input[name=max_active_runs]").fill("10")
        page.get_by_text("Run Backwards").click()
        expect(page.get_by_text(f"{len(OLD_DAYS)} runs will be triggered")).to_be_visible()
        page.get_by_role("button", name="Run Backfill").click()
        until(
            lambda: page.wait_for_timeout(200) or up.airflow.runs("shop_daily", "backfill"),
            120,
            "the backfill",
        )
        page.goto("about:blank")  # Its polling would take a core from the tasks.
        check_backfilled(up)

        page.goto(f"{up.airflow.url}/dags/shop_daily")
        expect(page.get_by_text("train_gbdt_lr").first).to_be_visible()
        page.screenshot(path=up.folder / "airflow.png")
        page.goto(f"{up.mlflow}/#/models/shop-ranker")
        expect(page.get_by_text(f"Version {len(OLD_DAYS) + 1}", exact=True)).to_be_visible()
        page.screenshot(path=up.folder / "mlflow.png")


def test_a_backfill_oldest_first_into_an_empty_registry(up):
    before = predictions(up.folder, YESTERDAY)
    client(up.folder).delete_registered_model("shop-ranker")
    shutil.rmtree(up.folder / ".recmill" / "out" / "predictions")
    for run in up.airflow.runs("shop_daily", "backfill"):
        up.airflow.call(
            "DELETE", f"dags/shop_daily/dagRuns/{requests.utils.quote(run['dag_run_id'])}"
        )
    first, last = (start_of(day, ZONE).isoformat() for day in (OLD_DAYS[0], OLD_DAYS[-1]))
    until(
        lambda: all(
            b["completed_at"]
            for b in up.airflow.call("GET", "backfills?dag_id=shop_daily")["backfills"]
        ),
        120,
        "the last backfill",
    )
    up.airflow.call("POST", "backfills", dag_id="shop_daily", from_date=first, to_date=last)
    until(
        lambda: (up.folder / ".recmill/out/predictions" / f"day={OLD_DAYS[1]}").exists(),
        600,
        "a few days",
    )
    assert set(up.airflow.trigger("shop_daily", YESTERDAY).values()) == {"success"}
    check_backfilled(up)
    assert predictions(up.folder, YESTERDAY).equals(before)  # A manual run's, and the schedule's.


def test_a_manual_run_repeats_a_backfilled_day_and_registers_nothing(up):
    day, count = OLD_DAYS[5], len(versions(up.folder))
    before = predictions(up.folder, day)
    shutil.rmtree(up.folder / ".recmill" / "out" / "predictions" / f"day={day}")
    assert set(up.airflow.trigger("shop_daily", day).values()) == {"success"}
    assert predictions(up.folder, day).equals(before)
    assert len(versions(up.folder)) == count


def test_a_day_that_never_comes_fails_and_an_empty_one_is_skipped(up):
    day = shift(YESTERDAY, -40)
    states = up.airflow.trigger("shop_daily", day)
    assert (states["ready"], states["register"]) == ("failed", "upstream_failed")
    (post,) = until(lambda: up.posts, 60, "the webhook")
    assert (post["dag"], post["task"], post["day"]) == ("shop_daily", "ready", str(day))
    assert f"{day}.csv does not exist" in post["text"]

    (up.folder / "events" / f"{day}.csv").touch()
    states = up.airflow.trigger("shop_daily", day)
    assert (states["ready"], states["register"]) == ("success", "skipped")


def test_a_service_that_dies_is_started_again(up):
    def processor():
        own = psutil.Process(up.process.pid).children()
        return next((p for p in own if "dag-processor" in " ".join(p.cmdline())), None)

    (old := processor()).kill()
    assert until(lambda: not old.is_running() and processor(), 60, "a new DAG processor") != old


def test_ctrl_c_stops_everything(up):
    members = family(up)
    os.kill(up.process.pid, signal.SIGINT)
    assert up.process.wait(120) == 0
    assert [
        m for m in psutil.wait_procs(members, 10)[1] if m.status() != psutil.STATUS_ZOMBIE
    ] == []
