from datetime import UTC, datetime, timedelta

import pytest

from jobs import ready
from recmill.days import shift
from recmill.errors import NotReady
from tests.helpers import jan, project, reopen


def test_grace(tmp_path):
    opened = project(tmp_path, schedule={"grace_minutes": 2 * 24 * 60})
    today = datetime.now(UTC).date()
    ready.run(opened, shift(today, -4))
    with pytest.raises(NotReady, match=f"ends at {shift(today, 2)} 00:00"):
        ready.run(opened, shift(today, -1))


def test_marker(tmp_path):
    opened = project(
        tmp_path,
        {"log/20240102/_SUCCESS": ""},
        schedule={"ready": "marker", "marker": "log/%Y%m%d/_SUCCESS"},
    )
    ready.run(opened, jan(2))
    with pytest.raises(NotReady, match="log/20240103/_SUCCESS does not exist"):
        ready.run(opened, jan(3))


def test_a_later_event_but_not_one_from_the_future(tmp_path):
    with pytest.raises(NotReady, match="no such file"):
        ready.run(project(tmp_path, schedule={"ready": "event"}), jan(1))
    (tmp_path / "log").write_text("u,i,t\nu,a,2024-01-01\nu,a,2024-01-03\nu,a,2099-01-01\n")
    opened = reopen(tmp_path)
    ready.run(opened, jan(2))  # Empty, and known to be.
    with pytest.raises(NotReady, match="no event of a later day"):
        ready.run(opened, jan(3))


def test_the_clicks_window_must_have_passed(tmp_path):
    files = {
        "log.csv": "u,i,t\nu,a,2024-01-01 23:00\nu,a,2024-01-02 03:00\n",
        "clicks.csv": "u,i,t\nu,a,2024-01-02 00:30\n",
    }
    events = {"clicks": {"path": "clicks.csv", "window_minutes": 3 * 24 * 60}}
    with pytest.raises(NotReady, match="clicks may come until"):
        ready.run(project(tmp_path, files, events), datetime.now(UTC).date() - timedelta(2))
    events["clicks"]["window_minutes"] = 60
    with pytest.raises(NotReady, match="after the clicks' window"):
        ready.run(project(tmp_path, files, events, schedule={"ready": "event"}), jan(1))
    files["clicks.csv"] += "u,a,2024-01-02 03:01\n"
    ready.run(project(tmp_path, files, events, schedule={"ready": "event"}), jan(1))
