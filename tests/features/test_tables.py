import pandas as pd
import pytest

from jobs import ingest
from recmill.errors import InputError
from tests.helpers import jan, project

LOG = {"log.csv": "u,i,t\nu,a,20240101\n"}


def items(folder, name, content, **keys):
    return project(folder, LOG | {name: content}, items={"path": name, "id": "id", **keys})


TEXT = (
    'id,my.kind,tags,price,v\na,1.0,x| y|x,12,"[1, 2]"\na,1.0,x| y|x,12,"[1, 2]"\nb,,,NA,\n,,,,\n'
)
TYPED = pd.DataFrame(
    {
        "id": ["a", "b"],
        "my.kind": [1, None],
        "tags": [["x", "y"], None],
        "price": [12, None],
        "v": [[1.0, 2.0], None],
    }
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", TEXT),
        ("t.parquet", TYPED.to_parquet()),
        ("t.jsonl", TYPED.to_json(orient="records", lines=True)),
    ],
    ids=["csv", "parquet", "jsonl"],
)
def test_each_kind_of_column(tmp_path, name, content):
    opened = items(
        tmp_path,
        name,
        content,
        categorical=["my.kind"],
        multi={"tags": "|"},
        numeric=["price"],
        vectors=["v"],
    )
    rows = [list(row.values()) for row in ingest.attributes(opened, "item", jan(1)).to_pylist()]
    assert rows == [["a", "1", ["x", "y"], 12, "+3", [1, 2]], ["b", *[None] * 5]]


def test_an_item_listed_twice_with_different_values_is_named(tmp_path):
    with pytest.raises(InputError, match="item 'a' 2 times"):
        ingest.tables(items(tmp_path, "t.csv", "id,k\na,1\na,2\n", categorical=["k"]))


def test_vectors_of_different_lengths_are_named(tmp_path):
    with pytest.raises(InputError, match="differ in length"):
        ingest.tables(items(tmp_path, "t.csv", "id,v\na,1 2\nb,1 2 3\n", vectors=["v"]))


def test_a_row_holds_from_the_first_day_that_begins_after_it(tmp_path):
    table = "id,k,since\na,first,\na,midnight,2024-01-03\n"
    table += "a,noon,2024-01-04 12:00\na,dusk,2024-01-04 18:00\n"
    opened = items(tmp_path, "t.csv", table, categorical=["k"], valid_from="since")
    seen = [
        ingest.attributes(opened, "item", jan(day))["item:k"].to_pylist() for day in (2, 3, 4, 5)
    ]
    assert seen == [["first"], ["midnight"], ["midnight"], ["dusk"]]
