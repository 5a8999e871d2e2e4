"""`recmill init`: a first config, from a look at the user's files."""

import json
import os
import re
from pathlib import Path
from textwrap import wrap
from typing import Any

import yaml

from jobs.draft import guesses
from jobs.draft.guesses import Section
from jobs.draft.samples import Sample
from recmill.errors import InputError

WIDTH = 96


def _yaml(value: Any) -> str:
    """On one line. Text is quoted unless it reads back the same without."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(k)}: {_yaml(v)}" for k, v in value.items()) + "}"
    bare = isinstance(value, str) and re.fullmatch(r"[\w./][\w./ =>-]*(?<! )", value)
    if bare and yaml.safe_load(value) == value:
        return str(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _comment(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _lines(name: str, section: Section, path: str) -> list[str]:
    lines = [f"{name}:", f"  path: {_yaml(path)}"]
    for key, value in section.keys.items():
        note = f"  # {_comment(section.notes[key])}" if key in section.notes else ""
        lines.append(f"  {key}: {_yaml(value)}{note}")
    asides = [f"Left out, as {why}: {', '.join(own)}" for why, own in section.left_out.items()]
    for text in section.hints + asides:
        lines += wrap(_comment(text), WIDTH, initial_indent="  # ", subsequent_indent="  #   ")
    return lines


def draft(files: dict[str, Path], encoding: str, target: Path) -> str:
    """Write the config, and return its text. `files` has `events`, and perhaps the two tables."""
    if os.path.lexists(target):
        raise InputError(f"{target} exists, and is left as it is. Name a new file with --config.")
    samples = {name: Sample.of(path, encoding) for name, path in files.items()}
    sections = {"events": guesses.events(samples["events"], samples.get("items"))}
    for name in [name for name in samples if name != "events"]:
        column = sections["events"].keys[name.removesuffix("s")]
        sections[name] = guesses.table(samples[name], name, samples["events"].rows[column])
    folder = target.absolute().parent
    project = re.sub(r"[^A-Za-z0-9]+", "-", folder.name).strip("-")[:40] or "project"
    lines = [
        "# Drafted from the first rows of the files. Check the guesses, then run `recmill check`.",
        f"name: {_yaml(project)}",
        "timezone: UTC  # Days, and times with no offset, are in this zone, such as Europe/Paris.",
    ]
    for name, section in sections.items():
        path = Path(os.path.abspath(files[name]))  # noqa: PTH100
        near = os.path.relpath(path, folder)
        lines += _lines(name, section, str(path) if near.startswith("../..") else near)
    if " >= " in sections["events"].keys.get("label", ""):
        lines.append("graph: {visit_gap_minutes: null}  # People rate one or two items at a time.")
    text = "\n".join([*lines, ""])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}.") from None
    return text
