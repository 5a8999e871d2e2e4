"""One log, saved in many ways, gives the same events."""

import csv
import gzip
import io
import json
import os
import random
import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from features.layout import layout_of
from jobs import graph, ingest
from recmill.config import Source
from recmill.errors import InputError
from tests.helpers import clean_events, jan, project

ZONE = ZoneInfo("Europe/Paris")
IDS = [
    "007",
    "7",
    "7.0",
    "a,b",
    "a;b|c",
    'say "hi"',
    "two\nlines",
    "é",
    "商品",
    "NA",
    "=1+1",
    "a\\",
]
NAMES = ["user id", "Товар", "t.stamp", "y", "price"]
TIMES = [
    lambda t: int(t.timestamp()),
    lambda t: int(t.timestamp()) * 10**3,
    lambda t: int(t.timestamp()) * 10**6,
    lambda t: int(t.timestamp()) * 10**9,
    lambda t: t.isoformat(),
    lambda t: f"{t.astimezone(UTC):%Y-%m-%dT%H:%M:%S}.000Z",
    lambda t: f"{t:%Y-%m-%d %H:%M}",
    lambda t: f"{t:%Y/%m/%d %H:%M:%S}",
    lambda t: f"{t:%Y%m%d%H%M}",
    lambda t: f"{t:%d.%m.%Y %H:%M}",
    lambda t: f"{t:%d/%m/%Y %H:%M:%S}",
    lambda t: f"{t.month}/{t.day}/{t:%Y %I:%M %p}",
]
LABELS = [("0", "1"), ("0.0", "1.0"), ("False", "TRUE"), ("no", "Yes")]


def some_log(rng, tag):
    """Its last day, the 13th, settles the order of day and month."""
    start, rows = datetime(2024, 1, 2, tzinfo=ZONE), []
    for n, item in enumerate(IDS):
        time = start + timedelta(days=n, minutes=rng.randrange(1440))
        rows.append(
            [
                f"{tag} {rng.choice(IDS)}",
                item,
                time,
                rng.randrange(2),
                rng.choice([1.125, 1234.5, 3]),
            ]
        )
    rows[0][4] = 0.5
    return rows


def as_text(rng, rows):
    separator, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    time, label, mark = rng.choice(TIMES), rng.choice(LABELS), rng.choice(".,")
    spell, order = rng.choice([str, str.upper, str.title]), rng.sample(range(5), 5)
    stream = io.StringIO(newline="")
    stream.write(rng.choice(["", "\ufeff"]) + rng.choice(["", f"Export, January{end}{end}"]))
    quoting = end == "\r" or rng.choice([0, 1])  # Python quotes only the line end that it writes.
    writer = csv.writer(stream, delimiter=separator, lineterminator=end, quoting=int(quoting))
    writer.writerow(spell(NAMES[n]) for n in order)
    for user, item, t, y, price in rows:
        cells = [user, item, time(t), label[y], str(price).replace(".", mark)]
        writer.writerow(cells[n] for n in order)
        stream.write(rng.choice(["", "", "", end, separator * 4 + end]))
    content = stream.getvalue().encode()
    return rng.choice([(".csv", content), (".txt.gz", gzip.compress(content))])


def as_json(rng, rows):
    time = rng.choice(TIMES)
    lines = (dict(zip(NAMES, [u, i, time(t), bool(y), p], strict=True)) for u, i, t, y, p in rows)
    return ".jsonl", "\n".join(json.dumps(line, ensure_ascii=rng.random() < 0.5) for line in lines)


def as_parquet(rng, rows):
    frame = pd.DataFrame(rows, columns=NAMES)
    times = frame["t.stamp"].dt.as_unit(rng.choice(["ms", "us", "ns"]))
    local, as_spark = rng.choice([(True, False), (False, False), (False, True)])
    frame["t.stamp"] = times.dt.tz_localize(None) if local else times
    frame["Товар"] = frame["Товар"].astype(rng.choice([object, "category"]))
    table, stream = pa.Table.from_pandas(frame, preserve_index=False), io.BytesIO()
    if rng.random() < 0.5:  # As DuckDB writes a UUID.
        table = table.append_column("id", pa.array([uuid.uuid4().bytes] * len(rows), pa.uuid()))
    pq.write_table(table, stream, use_deprecated_int96_timestamps=as_spark)
    return ".parquet", stream.getvalue()


def test_many_forms_of_a_log_give_its_events(tmp_path):
    rng, files, expected = random.Random(int(os.environ.get("SEED", 0))), {}, []
    for n, save in enumerate([as_text] * 12 + [as_json] * 2 + [as_parquet] * 4):
        rows = some_log(rng, n)
        ending, content = save(rng, rows)
        files[f"données 2024/part {n}{ending}"] = content
        expected += [
            (u, i, f"{t.astimezone(UTC):%Y-%m-%d %H:%M:%S}", y, p) for u, i, t, y, p in rows
        ]
    names = dict(zip(["user", "item", "time", "label"], NAMES, strict=False))
    events = names | {"path": "données 2024", "numeric": ["price"], "max_rejected": 0}
    assert clean_events(project(tmp_path, files, events, timezone=ZONE.key)) == sorted(expected)


@pytest.mark.parametrize("needed", [NAMES, []], ids=["by its names", "by its shape"])
def test_the_header_is_found_in_every_form(tmp_path, needed):
    for seed in range(200):
        rng = random.Random(seed)
        ending, content = as_text(rng, some_log(rng, 0))
        (file := tmp_path / f"log{ending}").write_bytes(content)
        found = layout_of(Source(path=file), file, needed)
        assert sorted(map(str.lower, found.header)) == sorted(map(str.lower, NAMES)), seed


def test_dated_folders_and_a_column_that_was_added_part_way(tmp_path):
    files = {
        "log/dt=2024-01-01/a.csv": "u,i\nu,a\n",
        "log/dt=2024-01-02/a.csv": "c, i, u\nx, b, u\n",
    }
    events = {"path": "log", "time": "dt", "context": ["c"]}
    assert clean_events(project(tmp_path, files, events)) == [
        ("u", "a", "2024-01-01 00:00:00", 1, None),
        ("u", "b", "2024-01-02 00:00:00", 1, "x"),
    ]
    with pytest.raises(InputError, match="no column 'cc'; did you mean 'c'"):
        ingest.parts(project(tmp_path, files, events | {"context": ["cc"]}))


def test_an_earlier_file_settles_a_later_one(tmp_path):
    header, events = "u;i;t;p\n", {"path": "log", "numeric": ["p"]}
    ingest.parts(project(tmp_path, {"log/1.csv": header + "u;a;31/01/2024;0,5\n"}, events))
    later = project(tmp_path, {"log/2.csv": header + "u;b;01/02/2024;1.250\n"}, events)
    assert clean_events(later)[1] == ("u", "b", "2024-02-01 00:00:00", 1, 1250)


ROW = "u,a,20240101\n"


@pytest.mark.parametrize(
    ("content", "events", "message"),
    [
        ("u,i,t\nu,a,03/04/2024\n", {}, "'03/04/2024'.*day or the month.*time_format"),
        ("u;i;t;p\nu;a;20240101;1.234\n", {"numeric": ["p"]}, "'1.234'.*`decimal"),
        ('u,i,t,p\nu,a,20240101,"1,234"\n', {"numeric": ["p"]}, "'1,234'.*`decimal"),
        (
            ("u,i,t,c\n" + "u,a,20240101,x\n" * 9999 + "u,a,20240101,é").encode("cp1252"),
            {},
            "`encoding`",
        ),
        (("u,i,t\n" + ROW).encode("utf-16-le"), {}, "`encoding`"),
        ("u,i,t\n" + ROW * 99 + "u," + "x" * 5_000_000, {}, "line of over 2,000,000"),
        ("u,i,t\n" + ROW * 99 + 'u,"a\n' + ROW * 200_000, {}, "quote that is not closed"),
        ("u,i,t\n" + ROW * 99 + f"u,{'x' * 2001},20240101", {}, "i has over 2,000 characters"),
        ("u,i,t" + ",c" * 2000 + "\n", {}, "2,003 columns"),
        ("u,i,t\n" + ROW + "u,a,2190-01-01\n", {}, "outside the years 1971 to 2099"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_what_is_ambiguous_or_past_a_limit_stops_the_run(tmp_path, content, events, message):
    with pytest.raises(InputError, match=message):
        ingest.parts(project(tmp_path, {"log.csv": content}, events))


def test_a_workbook_as_the_item_table(tmp_path):
    book, stream = Workbook(), io.BytesIO()
    for row in [["Our items"], [], ["ID", "Price", "Tags"], [7, 1.5, "x|y"], [], [8.0, None, None]]:
        book.active.append(row)
    book.active["A4"].number_format = "000"
    book.save(stream)
    items = {"path": "items.xlsx", "id": "id", "numeric": ["price"], "multi": {"tags": "|"}}
    opened = project(
        tmp_path, {"log.csv": "u,i,t\n" + ROW, "items.xlsx": stream.getvalue()}, items=items
    )
    found = ingest.attributes(opened, "item", jan(1)).select(["id", "item:price", "item:tags"])
    assert [list(row.values()) for row in found.to_pylist()] == [
        ["007", 1.5, ["x", "y"]],
        ["8", None, None],
    ]


def test_a_click_belongs_to_the_latest_impression_within_the_window(tmp_path):
    def log(header, *rows):
        return "\n".join(
            [header, *(row.replace(" ", ",2024-01-0", 1).replace("_", " ") for row in rows)]
        )

    shown = log("u,i,t", "u,a 1_10:00", "u,a 1_10:20", "u,b 1_10:00", "u,c 1_23:50", "v,a 2_09:00")
    clicks = log(
        "u,i,at", "u,a 1_10:25", "u,a 1_10:26", "u,b 1_10:31", "u,c 2_00:20", "v,a 2_08:59"
    )
    events = {"clicks": {"path": "clicks.csv", "time": "at", "window_minutes": 30}}
    opened = project(tmp_path, {"shown.csv": shown, "clicks.csv": clicks}, events)
    assert [row[3] for row in clean_events(opened)] == [0, 1, 0, 1, 0]
    days = ingest.events(opened, [jan(1), jan(2)]).values()
    assert [day.meta["clicks_without_impression"] for day in days] == [1, 1]


def edges_of(folder, rows, events=None):
    log = pd.DataFrame(rows, columns=["u", "i", "t", "kind"])
    log["t"] += 1704103200
    opened = project(folder, {"log.csv": log.to_csv(index=False)}, events, graph={"holdout": 0})
    return pd.read_parquet(graph.graph(opened, jan(7)).path / "edges")


def test_an_events_weight_goes_to_the_edge_that_leads_to_it(tmp_path):
    rows = [("u", "a", 0, "view"), ("u", "b", 1, "BUY"), ("u", "c", 2, "view")]
    edges = edges_of(tmp_path, rows, {"weight": {"column": "kind", "values": {"buy": 5}}})
    assert sorted(edges.itertuples(index=False, name=None)) == [("a", "b", 5), ("b", "c", 1)]


def test_neither_a_bot_nor_a_hub_swamps_the_graph(tmp_path):
    rng = random.Random(0)
    rows = [("bot", f"x{rng.randrange(300)}", n, "") for n in range(50_000)]
    for user in range(3000):
        rows += [(user, i, n, "") for n, i in enumerate([user % 300, "hub", (user + 1) % 300])]
    edges = edges_of(tmp_path, rows)
    assert edges[edges["source"].str.startswith("x")]["weight"].sum() < 1000
    assert edges[edges["target"] == "hub"]["weight"].sum() < 0.1 * edges["weight"].sum()
