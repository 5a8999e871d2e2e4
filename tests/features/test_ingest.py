import gzip
import io
import json

import pandas as pd
import pytest

from jobs import ingest
from recmill.errors import InputError
from tests.helpers import clean_events, jan, project, reopen

CSV = 'u,i,t,y,c\n007,"a,1",2024-01-01 10:00:00,1,5\n7,é b,2024-01-02 00:30:00,0,\n'
FRAME = pd.read_csv(io.StringIO(CSV), dtype={"u": str}, parse_dates=["t"])
JSONL = FRAME.assign(t=FRAME["t"].astype(str)).to_json(orient="records", lines=True)
EXPECTED = [
    ("007", "a,1", "2024-01-01 02:00:00", 1, "5"),
    ("7", "é b", "2024-01-01 16:30:00", 0, None),
]
LABELLED = {"label": "y", "context": ["c"]}


def parquet(times):
    return FRAME.assign(t=times, y=FRAME["y"] == 1).to_parquet()


FILES = {
    "plain.csv": CSV,
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "tabs.tsv": FRAME.to_csv(sep="\t", index=False),
    "excel [1] +%.csv": "\ufeff"
    + FRAME[["c", "y", "t", "i", "u"]]
    .rename(columns=str.upper)
    .to_csv(sep=";", index=False, lineterminator="\r\n")
    + ";;;;\r\n\r\n",
    "lines.jsonl": JSONL,
    "lines.jsonl.gz": gzip.compress(JSONL.encode()),
    "nanoseconds.parquet": parquet(FRAME["t"]),
    "zoned.parquet": parquet(FRAME["t"].dt.tz_localize("Asia/Shanghai")),
    "microseconds.parquet": parquet(FRAME["t"].dt.as_unit("us")),
    "zoned_ms.parquet.gz": gzip.compress(
        parquet(FRAME["t"].dt.as_unit("ms").dt.tz_localize("Asia/Shanghai"))
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_events(tmp_path, name):
    opened = project(tmp_path, {name: FILES[name]}, LABELLED, timezone="Asia/Shanghai")
    assert clean_events(opened) == EXPECTED
    assert sorted(ingest.parts(opened)) == [jan(1), jan(2)]


def test_times(tmp_path):
    good = {
        "1704103200": "2024-01-01 10:00:00",
        "1704103200.5": "2024-01-01 10:00:00.500000",
        "1704103200001": "2024-01-01 10:00:00.001000",
        "1704103200000001": "2024-01-01 10:00:00.000001",
        "1704103200000001999": "2024-01-01 10:00:00.000001",
        "2024-01-01T10:00:00Z": "2024-01-01 10:00:00",
        "2024-01-01T10:00+02:00": "2024-01-01 08:00:00",
        "2024-01-01 10:00:00 -0500": "2024-01-01 15:00:00",
        "2024-07-01 10:00": "2024-07-01 08:00:00",
        "2024-01-01": "2023-12-31 23:00:00",
        "20240131": "2024-01-30 23:00:00",
    }
    bad = ["12:30:00", "170406", "03/04/2024", "2024-02-30", "0001-01-01", ""]
    log = "u,i,t\n" + "".join(f"u,x{time},{time}\n" for time in [*good, *bad])
    opened = project(tmp_path, {"log.csv": log}, {"max_rejected": 1}, timezone="Europe/Paris")
    assert {row[1][1:]: row[2] for row in clean_events(opened)} == good


def test_a_stated_time_format_and_no_header(tmp_path):
    events = {"columns": ["u", "i", "t"], "time_format": "dd/MM/yyyy HH:mm"}
    opened = project(tmp_path, {"log.dat": '1::"007::03/04/2024 09:00\n'}, events)
    assert clean_events(opened) == [("1", '"007', "2024-04-03 09:00:00", 1)]


def test_copies_become_one_row_that_is_positive_if_any_is(tmp_path):
    log = "u,i,t,y,c\nu,a,1704103200,0,home\nu,a,1704103200,1,\nu,b,1704103200,0,home\n"
    opened = project(
        tmp_path,
        {"log/1.csv": log, "log/again.csv": log, "log/_SUCCESS": "x", "log/empty.csv": ""},
        {"path": "log", **LABELLED},
    )
    assert [(row[1], *row[3:]) for row in clean_events(opened)] == [
        ("a", 1, "home"),
        ("b", 0, "home"),
    ]


def test_the_digest_does_not_depend_on_files_or_order(tmp_path):
    rows = [f"u{n % 3},i{n},1704103200\n" for n in range(14)]
    one = {"log/all.csv": "u,i,t\n" + "".join(rows)}
    seven = {f"log/{n}.csv": "u,i,t\n" + "".join(rows[::-1][n::7]) for n in range(7)}
    digests = {
        ingest.events(project(tmp_path / str(len(files)), files, {"path": "log/*.csv"}), [jan(1)])[
            jan(1)
        ].digest
        for files in (one, seven)
    }
    assert len(digests) == 1


@pytest.mark.parametrize(
    ("condition", "positives"),
    [
        ("r > 0", "abc"),
        ("r >= 4", "bc"),
        ("r > `the limit`", "c"),
        ("kind in ('buy', 'it''s') and not r between 1 and 5", "a"),
        ("kind = 'buy' or r = 10", "ac"),
    ],
)
def test_conditions_compare_numbers_as_numbers(tmp_path, condition, positives):
    log = "u,i,t,r,the limit,kind\nu,a,20240101,0.5,9,buy\n"
    log += "u,b,20240101,4.0,9,see\nu,c,20240101,10,9,see\n"
    rows = clean_events(project(tmp_path, {"log.csv": log}, {"label": condition}))
    assert "".join(row[1] for row in rows if row[3]) == positives


def test_rejected_rows_are_kept_with_their_reason(tmp_path):
    good = "".join(f"u{n},a,20240101,5,1\n" for n in range(200))
    bad = [
        ",a,20240101,5,1",
        "u,a,soon,5,1",
        "u,a,20240101,NaN,1",
        "u,a,20240101,five,1",
        "u,a,20240101",
        "u,a,20240101,5,x",
    ]
    log = "u,i,t,r,q\n" + good + "\n".join([*bad, ",a,never,5,-1"])
    opened = project(tmp_path, {"log.csv": log}, {"label": "r > 4", "where": "q > 0"})
    assert len(clean_events(opened)) == 200
    rejected = pd.read_parquet(tmp_path / ".recmill" / "out" / "rejected")
    starts = [
        "u is empty",
        "t is not a time",
        "the label",
        "r is not a number",
        "the row is cut",
        "q is not a number",
    ]
    assert [r[: len(s)] for r, s in zip(rejected["reason"], starts, strict=True)] == starts
    assert json.loads(rejected["row"][1])["t"] == "soon"


def test_a_broken_day_stops_the_run_however_long_the_history(tmp_path):
    def day(n, time):
        return "u,i,t\n" + "".join(f"u{k},a,{time}\n" for k in range(30))

    files = {f"log/{n}.csv": day(n, jan(n)) for n in range(1, 26)}
    files["log/tiny.csv"] = "u,i,t\nu,a,never\n"
    assert len(ingest.parts(project(tmp_path, files, {"path": "log"}))) == 25
    (tmp_path / "log" / "26.csv").write_text(day(26, "26.1.24"))
    with pytest.raises(InputError, match=r"(?s)26\.csv: 30 of 30 rows.*26\.1\.24.*max_rejected"):
        ingest.parts(reopen(tmp_path))


ROW = "u,a,20240101,1\n"


@pytest.mark.parametrize(
    ("content", "events", "message"),
    [
        (CSV, {"user": "uu"}, "no column 'uu'; did you mean 'u'"),
        (CSV, {"path": "other.csv"}, "no such file"),
        (CSV, {"label": "y >"}, "not a column or an SQL condition"),
        (CSV, {"label": "nonesuch(y) > 1"}, "check `label`"),
        (CSV, {"label": "c > 1", "context": ["c"]}, "give the label away"),
        (CSV, {"where": "y > 5"}, "no usable rows that meet `where`"),
        ("u,i,t,y\nu,a,20240101,5\n", {"label": "y"}, "write a condition"),
        ("u,i,t,y\ncafé,a,20240101,1\n".encode("latin-1"), {}, "encoding"),
        ("u,i,t,y\n" + ROW * 50 + 'u,"a,20240101,1\n' + ROW * 50, {}, "51 of 101 rows"),
        ("u,i,t,u\n" + ROW, {}, "2 columns named 'u'"),
    ],
)
def test_mistakes_are_named(tmp_path, content, events, message):
    with pytest.raises(InputError, match=message):
        ingest.parts(project(tmp_path, {"log.csv": content}, events))


def test_a_file_that_was_cut_short_is_named(tmp_path):
    whole = gzip.compress(
        ("u,i,t\n" + "".join(f"u{n},a,20240101\n" for n in range(50_000))).encode()
    )
    with pytest.raises(InputError, match=r"log\.csv\.gz"):
        ingest.parts(project(tmp_path, {"log.csv.gz": whole[: len(whole) // 2]}))


def test_a_declared_encoding(tmp_path):
    log = "u,i,t\ncafé,a,20240101\n".encode("cp1252")
    assert clean_events(project(tmp_path, {"log.csv": log}, {"encoding": "cp1252"}))[0][0] == "café"


def test_a_new_file_costs_only_its_own_work(tmp_path, caplog):
    files = {f"log/{n}.csv": f"u,i,t\nu,a,{jan(n)}\n" for n in (1, 2, 3)}
    clean_events(project(tmp_path, files, {"path": "log"}))
    (tmp_path / "log" / "4.csv").write_text(f"u,i,t\nu,a,{jan(4)}\nlate,a,{jan(2)}\n")
    (tmp_path / "log" / "1.csv").unlink()
    with caplog.at_level("INFO", "recmill"):
        assert len(clean_events(reopen(tmp_path))) == 4
    assert caplog.messages == [
        "Reading 1 of the 3 files of log",
        "Cleaning the events of 2 days, 2024-01-02 to 2024-01-04",
    ]
