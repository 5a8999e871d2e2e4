"""A state's tallies, and the counts, rates and trends that they give a row."""

from collections import defaultdict
from datetime import date
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from models.runtime.arrays import Floats, Index, flat, logit, places, sigmoid, slots
from models.runtime.formats import STATE_FORMAT, read_json


class Counts:
    """A state's tallies, and the item and user tables that lead from a row to their keys."""

    def __init__(self, folder: Path) -> None:
        about = read_json(folder / "state.json", STATE_FORMAT)
        self.day, self.schema = date.fromisoformat(about["day"]), about["schema"]
        self.tables = {
            file.stem: pq.read_table(file).combine_chunks()
            for file in folder.glob("tables/*.parquet")
        }
        self.ids = {side: Index(table["id"]) for side, table in self.tables.items()}

        names = [f"{name}_{days}" for name in ("n", "pos") for days in self.schema["windows"]]
        names += ["effect"] * self.schema["labelled"] + ["idle"]
        self.values: dict[str, Index] = {}
        self.pairs: dict[tuple[str, ...], NDArray] = {}
        """The sorted keys of each tally of two fields, and one that is above them all."""
        self.counts: dict[tuple[str, ...], Floats] = {}
        """For each tally the `names` by its keys. The last column is for the place -1."""
        for number, fields in enumerate(map(tuple, self.schema["tallies"])):
            rows = pq.read_table(folder / "counts" / f"{number}.parquet")
            if len(fields) == 2:
                keys = (rows["a"].to_numpy().astype(np.int64) << 32) + rows["b"].to_numpy()
                self.pairs[fields] = np.append(keys, np.iinfo(np.int64).max)
            elif fields:
                self.values[fields[0]] = Index(rows["value"])
            self.counts[fields] = data = np.zeros((len(names), len(rows) + 1), np.float32)
            for row, name in zip(data, names, strict=True):
                row[:-1] = rows[name].to_numpy()
            data[-1, -1] = np.nan

    def attributes(self, side: str, ids: pa.Array) -> dict[str, pa.Array]:
        place = places(self.ids[side], ids)
        found = self.tables[side].take(pa.array(place, mask=place < 0))
        return {name: flat(found[name]) for name in found.column_names}

    def columns(self, rows: pa.Table) -> dict[str, pa.Array]:
        """The rows' own, and their user's and item's attributes.

        Ids and attributes are dictionaries, so that each is looked up once and not for each row.
        """
        columns = {name: flat(rows[name]) for name in rows.column_names}
        for side in ("user", "item"):
            columns[side] = ids = columns[side].dictionary_encode()
            for name, own in (
                self.attributes(side, ids.dictionary).items() if side in self.tables else []
            ):
                columns[name] = pa.DictionaryArray.from_arrays(ids.indices, own, safe=False)
        return columns

    def places(self, columns: dict[str, pa.Array]) -> dict[tuple[str, ...], NDArray]:
        """For each tally that has keys, where the rows are among them, as `slots` gives it."""
        codes = {name: slots(index, columns[name]) for name, index in self.values.items()}
        found = {}
        for fields in filter(None, self.counts):
            found[fields] = last = codes[fields[-1]]
            if len(fields) == 2:
                key, keys = (codes[fields[0]] << 32) + last, self.pairs[fields]
                low, high = keys.searchsorted([key.min(initial=keys[-1]), key.max(initial=0)])
                # Sorted rows are in a short stretch.
                place = low + keys[low:high].searchsorted(key)
                found[fields] = np.where(keys[place] == key, place, np.minimum(last, -1))
        return found

    def _look_up(self, fields: tuple[str, ...], place: NDArray) -> Floats:
        """A tally's numbers as (columns, rows); for a multi-valued field, their mean."""
        found = self.counts[fields].take(np.maximum(place, -1).T, axis=1)  # (columns, slots, rows)
        if place.shape[1] == 1:
            return found[:, 0]
        used = (place != -2).sum(1, dtype=np.float32).clip(1)
        return np.vstack([found[:-1].sum(1) / used, np.fmin.reduce(found[-1])])

    def features(self, columns: dict[str, pa.Array]) -> dict[str, Floats]:
        """Counts, and rates as the log-odds by which they differ from what was to be expected.

        A key's rate is expected to be the overall one, its rate in a shorter window to be its
        own in the longest, and a pair's to be that of its two keys combined. Each is smoothed
        toward that, so no evidence gives 0.
        """
        windows, weight = self.schema["windows"], self.schema["smoothing"]
        size = len(windows)
        overall = self.counts[()][: 2 * size].sum(1, keepdims=True)
        everything, base = overall[:size], logit((overall[size:] + 0.5) / (overall[:size] + 1))
        in_all = everything[-1].clip(1)

        def lift(pos: Floats, n: Floats, expected: Floats) -> Floats:
            return logit((pos + weight * sigmoid(expected)) / (n + weight)) - expected

        features: dict[str, Floats] = {}
        totals: dict[str, Floats] = {}
        effects: dict[str, Any] = defaultdict(float)
        for fields, place in self.places(columns).items():
            name, single = " x ".join(fields), len(fields) == 1
            if single and place.shape[1] == 1 and self.counts[fields].shape[1] < len(place):
                # Few keys: their features are worked out once, and then handed to the rows.
                found, for_rows = (
                    self.counts[fields],
                    methodcaller("take", np.maximum(place[:, 0], -1)),
                )
            else:
                found, for_rows = self._look_up(fields, place), methodcaller("view")
            n, pos, own = found[:size], found[size : 2 * size], {}
            totals[name] = for_rows(n[-1])
            # An attribute's plain count mostly tells which day it is, which a model would memorise.
            if not single or name in ("user", "item"):
                own[f"days since {name}"] = np.log1p(found[-1])
                own |= {f"{name} count {d}d": np.log1p(c) for d, c in zip(windows, n, strict=True)}
            if not single:
                chance = totals[fields[0]] * totals[fields[1]] / in_all
                own[f"{name} affinity"] = np.log((n[-1] + 1) / (chance + 1))
            elif name.startswith("item"):
                trend = np.log((n[:-1] + 1) / (n[-1] * everything[:-1] / in_all + 1))
                own |= {f"{name} trend {d}d": t for d, t in zip(windows, trend, strict=False)}
            if self.schema["labelled"]:
                effect = for_rows(found[-2])
                for side in ("all", name.partition(":")[0] if single else "pairs"):
                    effects[side] = effects[side] + effect
                expected = 0 if single else sum(features[f"{field} rate"] for field in fields)
                own[f"{name} rate"] = rate = lift(pos[-1], n[-1], base[-1] + expected)
                if name in ("user", "item"):
                    recent = lift(pos[:-1], n[:-1], base[:-1] + rate)
                    own |= {f"{name} rate {d}d": r for d, r in zip(windows, recent, strict=False)}
            features |= {feature: for_rows(values) for feature, values in own.items()}
        return features | {f"effect of {side}": total for side, total in effects.items()}
