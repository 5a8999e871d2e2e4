"""Which column is what. In doubt a column is left out: a leak costs more than a feature."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from jobs.draft.samples import (
    DATE,
    EPOCH,
    NUMBER,
    TRUE,
    Sample,
    filled,
    is_flag,
    looks_like,
    numbers,
    words,
)
from recmill.checks import gives_away
from recmill.errors import InputError

WORDS = {
    role: text.split()
    for role, text in {
        "user": "user userid uid customer customerid visitor visitorid member client account"
        " reviewer"
        " buyer shopper kunde cliente usuario utilisateur 用户 session",
        "item": "item itemid iid product productid sku video movie movieid stock article asin song"
        " track book content news game app ad post offer artikel produkt produit producto 商品",
        "time": "timestamp time ts datetime date created at dt day zeit datum fecha 时间",
        "label": "label click clicked target y converted conversion purchased bought like liked",
        "rating": "rating stars star score overall",
        "type": "event eventtype action behavior behaviour interaction activity",
        "outcome": "label click like liked follow comment forward share hate dislike play watch"
        " stay"
        " dwell duration view viewed purchase purchased buy bought order cart conversion converted"
        " revenue amount quantity qty total paid rating review score enter complete finish skip"
        " reward probability prob prediction ctr sale sold popularity count avg mean",
        "context": "device platform os browser position pos slot tab page placement surface channel"
        " source country region city locale language mobile",
        "clock": "hour hourmin minute date day weekday week month year dt",
        "title": "title name description",
        "code": "id code no number zip",
    }.items()
}
SHOWN = {"impression", "impressions", "show", "shown", "display", "exposure", "imp"}
MAX_CONTEXT_VALUES = 100
MAX_ATTRIBUTES = 8
OUTCOME = "they look like outcomes, which would give the label away"


@dataclass
class Section:
    keys: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Columns by the reason."""


def _says(role: str, name: str) -> int:
    """How strongly a name speaks for a role: its words are listed from the strongest. 0 for not."""
    own, listed = words(name), WORDS[role]
    found = (
        n for n, word in enumerate(listed) if word in own or (not word.isascii() and word in name)
    )
    return len(listed) - next(found, len(listed))


def _sql(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.A) else f"`{name.replace('`', '``')}`"


def _time(sample: Sample) -> str:
    rows = sample.rows

    def sure(name: str) -> tuple[bool, bool, int]:
        fits = looks_like(DATE, rows[name], 0.9) or looks_like(EPOCH, rows[name], 0.9)
        return fits and not _says("code", name), bool(_says("time", name)), rows[name].nunique()

    if not any(sure(best := max(rows, key=sure))[:2]):
        raise InputError(
            f"{sample.path}: no column looks like a time, among {', '.join(rows.columns[:40])}."
            " recmill needs to know when each event happened."
        )
    return str(best)


def _id(sample: Sample, role: str, free: list[str], listed: Sample | None = None) -> str:
    rows, other = sample.rows, "item" if role == "user" else "user"

    def sure(name: str) -> tuple[bool, ...] | tuple[bool, bool, bool, bool, int]:
        named = _says(role, name) * (not is_flag(rows[name]) or len(rows) < 50)
        keyed = bool(listed and name in listed.rows and listed.rows[name].is_unique)
        many = rows[name].nunique() > min(12, len(rows) / 10) and not _says(other, name)
        coded = bool(_says("code", name)) or len(words(name)) == 1
        return bool(named and coded), keyed, bool(named), many, named

    if not free:
        raise InputError(f"{sample.path}: a log needs columns for the user, the item and the time.")
    free.remove(best := max(free, key=sure))
    return best


def _label(sample: Sample, free: list[str], section: Section) -> pd.Series | None:
    """Fill in the keys that give the kind of log, and return the sample's labels."""
    rows, keys, notes = sample.rows, section.keys, section.notes
    headless = "columns" in sample.settings
    flags = [n for n in free if is_flag(rows[n]) and rows[n].nunique() > 1]
    if named := [name for name in flags if _says("label", name) or headless]:
        free.remove(name := max(named, key=lambda n: (_says("label", n), -len(n))))
        keys["label"] = name = sample.name(name, "label")
        labels = rows[name].str.fullmatch(TRUE, case=False)
        notes["label"] = f"A log of impressions: {labels.mean():.0%} are positive."
        return labels
    for name in free:
        values, kinds = numbers(rows[name]), filled(rows[name]).value_counts()
        if (
            (_says("rating", name) or headless)
            and looks_like(NUMBER, rows[name])
            and 2 < kinds.size <= 21
        ):
            free.remove(name)
            name, least = (
                sample.name(name, "rating"),
                round(0.8 * (top := values.quantile(0.98, "higher")), 1),
            )
            least = math.ceil(least) if top > 1 else least
            keys["label"] = f"{_sql(name)} >= {least:g}"
            notes["label"] = f"A log of ratings: {(values >= least).mean():.0%} are positive."
            return values >= least
        if _says("type", name) and 1 < kinds.size <= 20 and not looks_like(NUMBER, rows[name]):
            free.remove(name)
            shown = [kind for kind in kinds.index if kind.lower() in SHOWN]
            if shown:
                keys["label"] = f"{_sql(name)} not in ({', '.join(map(repr, shown))})"
                notes["label"] = (
                    f"A log of impressions. Positive: {', '.join(kinds.index.drop(shown))}."
                )
                return ~rows[name].isin(shown)
            keys["weight"] = {"column": name, "values": dict.fromkeys(kinds.index, 1)}
            notes["weight"] = "Raise those that matter more; drop bad ones with `where`."
    hint = f" If one of {', '.join(flags)} is the label, name it as `label`." if flags else ""
    section.hints.append(f"There is no label, so every row is a positive.{hint}")
    return None


def events(sample: Sample, items: Sample | None) -> Section:
    rows, section, time = sample.rows, Section(), _time(sample)
    free = [name for name in rows if name != time]
    ids = {
        role: _id(sample, role, free, listed) for role, listed in (("user", None), ("item", items))
    }
    for role, name in (ids | {"time": time}).items():
        section.keys[role] = sample.name(name, role)
        if not _says(role, name):
            section.notes[role] = (
                f"A guess; it has values such as {rows[section.keys[role]].iloc[0][:30]}."
            )
    times = rows[section.keys["time"]]
    if not (looks_like(DATE, times, 0.9) or looks_like(EPOCH, times, 0.9)):
        section.hints.append(f"Times such as {times.iloc[0][:40]} need a `time_format`.")
    labels = _label(sample, free, section)

    filters = {}
    for role in ids:
        if (empty := (rows[section.keys[role]] == "").mean()) > 0.01:
            filters[f"{_sql(section.keys[role])} is not null"] = (
                f"{empty:.0%} of rows have no {role}"
            )
    for name in free:
        if words(name) & {"quantity", "qty"} and (numbers(rows[name]) < 0).any():
            filters[f"{_sql(name)} > 0"] = "a negative quantity is a return"
    if filters:
        section.keys["where"] = " and ".join(filters)
        section.notes["where"] = f"{'; '.join(filters.values()).capitalize()}."

    context = []
    for name in free:
        column, known = rows[name], bool(_says("context", name))
        tells = labels is not None and gives_away(column.to_numpy(), labels.to_numpy(int))
        if tells or (_says("outcome", name) and not known):
            why = OUTCOME
        elif _says("clock", name) or looks_like(DATE, column):
            why = "they repeat the time"
        elif column.nunique() < 2:
            why = "they have one value"
        elif column.nunique() > MAX_CONTEXT_VALUES:
            why = "they have too many values"
        elif not known:
            why = (
                "they may not have been known when the item was shown; if so add them to `context`"
            )
        else:
            context.append(name)
            continue
        section.left_out[why].append(name)
    if context:
        section.keys["context"] = context
        section.notes["context"] = "Only what was known when the item was shown."
    section.keys = sample.settings | section.keys
    return section


def _separator(column: pd.Series) -> str | None:
    """Of a column of lists: their lengths vary, and their values recur."""
    values = filled(column)[:5000]
    if looks_like(r'\[(".*")?\]', values):
        return ","  # An array needs no separator.
    for separator in "|;,":
        parts = values.str.split(separator, regex=False)
        lengths, ranges = parts.str.len(), values.str.match(r"[\[(]").any()
        recur = parts.explode().str.strip().nunique() < values.nunique() * (
            3 if separator == "|" else 1
        )
        if recur and (lengths > 1).mean() > 0.02 and not ranges:
            return separator
    return None


def table(sample: Sample, kind: str, logged: pd.Series) -> Section:
    """`kind` is `items` or `users`, and `logged` has the log's ids."""
    rows, section, role, ids = sample.rows, Section(), kind.removesuffix("s"), set(logged)

    def sure(name: str) -> tuple[bool, bool, bool, int]:
        distinct = rows[name].nunique() > len(rows) / 2
        return name == logged.name, distinct, bool(_says(role, name)), len(ids & set(rows[name]))

    section.keys["id"] = key = sample.name(max(rows, key=sure), role)
    found: dict[str, str] = {}
    for name in list(rows.columns.drop(key)):
        column, values = rows[name], filled(rows[name])
        numeric, distinct = (
            looks_like(NUMBER, column, 1) and not _says("code", name),
            values.nunique(),
        )
        separator = None if numeric and not (words(name) & {"tag", "genre"}) else _separator(column)
        own = distinct > len(values) * (0.9 if _says("code", name) else 0.5) and len(values) > 20
        dated = looks_like(DATE, column) or (looks_like(EPOCH, column) and not _says("code", name))
        if words(name) >= {"valid", "from"}:
            section.keys["valid_from"] = name
        elif distinct < 2:
            section.left_out["they have one value"].append(name)
        elif _says("outcome", name) and numeric and "duration" not in words(name):
            section.left_out["they look computed from events, and so hold the future"].append(name)
        elif dated:
            section.left_out["they are dates"].append(name)
        elif separator and not _says("title", name):
            found[name] = separator
        elif (
            role == "item"
            and "title" not in section.keys
            and own
            and not numeric
            and not _says("code", name)
        ):
            section.keys["title"] = sample.name(name, "title")
        elif numeric and distinct > 12:
            found[name] = "numeric"
        elif own:
            section.left_out["most rows have a value of their own"].append(name)
        else:
            found[name] = "categorical"
    # Lists and words tell more than codes do.
    order = sorted(found, key=lambda n: found[n].isalpha() + looks_like(NUMBER, rows[n]))
    for name in found:
        if name not in order[:MAX_ATTRIBUTES]:
            section.left_out["each attribute costs time; add those that matter"].append(name)
        elif found[name].isalpha():
            section.keys.setdefault(found[name], []).append(name)
        else:
            section.keys.setdefault("multi", {})[name] = found[name]
    if not rows[key].is_unique and "valid_from" not in section.keys:
        section.hints.append("Some ids have several rows. If those differ, it needs `valid_from`.")
    section.keys = sample.settings | section.keys
    return section
