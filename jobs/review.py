"""`recmill review`: two versions' lists before people who do not know which is which."""

import csv
import json
import secrets
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from mlflow.entities.model_registry import ModelVersion
from openpyxl import Workbook
from openpyxl.styles import Alignment, Font
from openpyxl.worksheet.datavalidation import DataValidation
from scipy.stats import binomtest, ttest_1samp

from jobs import champion, channels, scoring
from jobs.project import Project
from jobs.reports.pages import titles
from jobs.sheets import numbers_in, table_in
from recmill.errors import InputError
from recmill.registry import Registry, day_of
from recmill.warehouse import replacing

FORMAT = 1
ANSWERS = {
    "better": ["left", "right", "same"],
    "left_score": list("12345"),
    "right_score": list("12345"),
    "bad": ["left", "right", "both"],
}
COLUMNS = ["case", "history", "left", "right", *ANSWERS, "note"]
SIDES = ["left", "right"]


def _version(project: Project, registry: Registry, name: str) -> ModelVersion:
    found = next((v for v in registry.versions() if str(v.version) == name), registry.aliased(name))
    if not found:
        raise InputError(f"{registry.name} has no version or alias {name!r}.")
    if found.tags["contract"] != champion.contract(project):
        raise InputError(f"Version {found.version} has other features than the config now gives.")
    return found


def _cases(
    project: Project, day: date, pair: list[ModelVersion], size: int, k: int
) -> list[list[str]]:
    """For some recent users: the history, and each version's list of the same candidates."""
    log, names, registry = (
        channels.log_of(project, day),
        titles(project, day),
        Registry(project.config, "ranker"),
    )
    liked, rng = log.liked(None, k), np.random.default_rng()
    users = np.intersect1d(
        channels.recent_users(project, log), np.flatnonzero(np.diff(liked.indptr))
    )
    users = np.sort(rng.permutation(users)[:size])
    lists = list(channels.of_users(project, day, users).values())
    merged = channels.merge(channels.proposals(project, day), lists, log)
    columns = [[liked.indices[liked.indptr[u] : liked.indptr[u + 1]] for u in users]]
    for version in pair:
        with champion.loaded(registry, version) as ranker:
            columns.append(list(scoring.best(project, day, ranker, users, merged, k)))

    def cell(places: np.ndarray) -> str:
        """It begins with "1. ", so no spreadsheet takes it for a formula, a number or a date."""
        shown = (names.get(item, item) for item in log.items.take(places[places >= 0]).to_pylist())
        plain = ("".join(c if c.isprintable() else " " for c in name[:200]) for name in shown)
        return "\n".join(f"{rank}. {name}" for rank, name in enumerate(plain, 1))

    return [[cell(column[n]) for column in columns] for n in rng.permutation(users.size)]


def _write(sheet: Path, rows: list[list[str]]) -> None:
    if sheet.suffix == ".csv":
        with sheet.open("x", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(
                [COLUMNS, *(row + [""] * (len(COLUMNS) - len(row)) for row in rows)]
            )
        return
    book = Workbook()
    page = book.worksheets[0]
    for row in [COLUMNS, *rows]:
        page.append(row)
    for name, cells in zip(COLUMNS, page.columns, strict=True):
        letter = chr(ord("A") + COLUMNS.index(name))
        page.column_dimensions[letter].width = 45 if name in ("history", *SIDES, "note") else 14
        cells[0].font = Font(bold=True)
        for cell in cells:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
        if name in ANSWERS:
            choices, span = f'"{",".join(ANSWERS[name])}"', f"{letter}2:{letter}{len(cells)}"
            page.add_data_validation(DataValidation("list", choices, sqref=span, allow_blank=True))
    page.freeze_panes = "A2"
    book.save(sheet)


def export(project: Project, names: list[str], sheet: Path, users: int, k: int) -> str:
    if sheet.exists() or sheet.suffix not in (".xlsx", ".csv") or not sheet.parent.is_dir():
        raise InputError(f"--to {sheet}: name a new .xlsx or .csv file, in a folder that exists.")
    if not project.config.channels:
        raise InputError("The config has no recall channels, so there are no lists to review.")
    pair = [_version(project, Registry(project.config, "ranker"), name) for name in names]
    day, token = max(map(day_of, pair)), f"r{secrets.token_hex(4)}"
    cases = [case for case in _cases(project, day, pair, users, k) if case[1] != case[2]]
    if not cases:
        raise InputError("The two versions give these users the same lists.")
    # Each version is on the left equally often. The order comes from no seed, so none can guess it.
    left = np.random.default_rng().permutation(len(cases)) % 2
    rows = [
        [f"{token}-{n + 1}", c[0], c[1 + side], c[2 - side]]
        for n, (c, side) in enumerate(zip(cases, left, strict=True))
    ]
    key = {
        "format": FORMAT,
        "day": str(day),
        "versions": [int(v.version) for v in pair],
        "left": left.tolist(),
    }
    with replacing(project.warehouse.reviews / f"{token}.json") as draft:
        draft.write_text(json.dumps(key))
    _write(sheet, rows)
    return (
        f"{sheet} has {len(rows)} cases, from the lists of {day}. Fill in any of: better"
        " (left, right or same), left_score and right_score (1 to 5),"
        " bad (left, right or both), and note."
    )


def _answers(sheet: Path) -> pd.DataFrame:
    rows = table_in(sheet)
    if missing := [name for name in COLUMNS if name not in rows]:
        raise InputError(
            f"{sheet} has no column {missing[0]!r}; is it a sheet from `review export`?"
        )
    rows = rows[COLUMNS].fillna("").astype(str)
    for name in ("case", "better", "bad"):
        rows[name] = rows[name].str.strip().str.lower()
    for name, choices in ANSWERS.items():
        if name.endswith("_score"):
            rows[name] = numbers_in(sheet, rows[name])
            wrong = rows[name].notna() & ~rows[name].between(1, 5)
        else:
            wrong = ~rows[name].isin([*choices, ""])
        if wrong.any():
            case, value = rows[wrong].iloc[0][["case", name]]
            raise InputError(
                f"{sheet}: case {case} has {name} {value}; expected {', '.join(choices)}."
            )
    if (twice := rows["case"].duplicated()).any():
        raise InputError(f"{sheet} has case {rows['case'][twice].iloc[0]!r} twice.")
    return rows


def _result(
    rows: pd.DataFrame, on_left: np.ndarray
) -> tuple[dict[str, float], list[dict[str, str]]]:
    """For the version that is on the left in these rows. Answers to one case count as one."""
    own, other = np.where(on_left, *SIDES), np.where(on_left, *SIDES[::-1])
    votes = (rows["better"] == own).astype(int) - (rows["better"] == other)
    votes = votes[rows["better"] != ""].groupby(rows["case"]).sum()
    wins, losses = int((votes > 0).sum()), int((votes < 0).sum())
    found: dict[str, float] = {"wins": wins, "losses": losses, "ties": int((votes == 0).sum())}
    if wins + losses:
        low, high = binomtest(wins, wins + losses).proportion_ci(method="wilson")
        found |= {
            "preference": wins / (wins + losses),
            "preference_low": low,
            "preference_high": high,
        }
    mine, theirs = (
        rows["left_score"].where(side, rows["right_score"]) for side in (on_left, ~on_left)
    )
    for name, values in {"score": mine, "score_gain": mine - theirs}.items():
        if (means := values.groupby(rows["case"]).mean().dropna()).size:
            found[name] = means.mean()
            if means.nunique() > 1:
                found[f"{name}_low"], found[f"{name}_high"] = ttest_1samp(
                    means, 0
                ).confidence_interval()
    flagged = rows.assign(list=rows["left"].where(on_left, rows["right"]))[
        (rows["bad"] == own) | (rows["bad"] == "both")
    ]
    return found | {"bad_cases": flagged["case"].nunique()}, flagged[
        ["case", "list", "note"]
    ].to_dict("records")


def _sentence(found: dict[str, float]) -> str:
    parts = []
    for name, form in (("preference", ".0%"), ("score", ".2f")):
        if name in found:
            ends = [format(found[n], form) for n in (f"{name}_low", f"{name}_high") if n in found]
            parts.append(
                f"{name} {found[name]:{form}}" + (f" ({' to '.join(ends)})" if ends else "")
            )
    counts = ", ".join(
        f"{found[name]} {name.replace('_', ' ')}"
        for name in ("wins", "losses", "ties", "bad_cases")
    )
    return "; ".join([*parts, counts])


def record(project: Project, sheets: list[Path]) -> str:
    rows = pd.concat(map(_answers, dict.fromkeys(sheets)), ignore_index=True)
    token, number = rows["case"].str.extract(r"^(r[0-9a-f]{8})-(\d{1,6})$").T.to_numpy()
    file = project.warehouse.reviews / f"{token[0] if len(rows) else ''}.json"
    if len(set(token)) != 1 or not file.exists():
        raise InputError("The column `case` is not that of one sheet that this project exported.")
    key, place = json.loads(file.read_bytes()), number.astype(int) - 1
    if place.min() < 0 or place.max() >= len(key["left"]):
        raise InputError(
            f"The sheet had cases 1 to {len(key['left'])}; the column `case` was changed."
        )
    if not (rows[["better", "bad"]] != "").any(axis=None) and rows.filter(like="_score").isna().all(
        axis=None
    ):
        raise InputError("No answer is filled in.")
    registry, lines = Registry(project.config, "ranker"), []
    for side, (own, other) in enumerate([key["versions"], key["versions"][::-1]]):
        found, bad = _result(rows, np.array(key["left"])[place] == side)
        text = f"against version {other}: {_sentence(found)}"
        lines.append(f"Version {own}, {text}")
        for version in (v for v in registry.versions() if int(v.version) == own):
            registry.tag(version, review=text)
            for name, value in found.items():
                registry.client.log_metric(str(version.run_id), f"review_{name}", value)
            whole = {"against": other, "day": key["day"], **found, "bad": bad}
            registry.client.log_dict(str(version.run_id), whole, f"review-{token[0]}.json")
    return "\n".join(lines)
