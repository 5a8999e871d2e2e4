"""Step `recommend`: the day's lists, and its candidates as a version of `<name>-recall`."""

import json
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from jobs import (
    bandit,
    champion,
    channels,
    evaluate_lists,
    ingest,
    latest,
    monitor,
    rules,
    scoring,
    state,
)
from jobs.latest import About
from jobs.lists import Writer
from jobs.online import arms
from jobs.project import Project, log
from models.export import RECALL_TABLES, recall_package
from models.recall.runtime import FORMAT
from recmill import __version__
from recmill.days import window
from recmill.errors import Skip
from recmill.registry import Record, Registry, prefixed
from recmill.warehouse import BESIDE_LISTS, LISTS, fingerprint, replacing


def check(project: Project) -> None:
    for choice in project.config.channels:
        channels.channel(project, choice)
    rules.listed(project, "allow")
    rules.listed(project, "deny")


def _about(project: Project, day: date, registry: Registry, ranker: ModelVersion | None) -> About:
    of_state = state.digest(project, day)
    inputs = fingerprint(
        channels.log_digest(project, day),
        [(name, output.digest) for name, output in channels.proposals(project, day).items()],
        project.config.recommend.model_dump(exclude={"allow", "deny"}),
        rules.digest(project, day),
        ranker and (ranker.tags["weights_fingerprint"], of_state),
        __version__,
        [served.digest for served in arms.served(project, day, registry)],
        project.config.bandit and project.config.bandit.slot and bandit.digest(project, day),
    )
    through = max(channels.history(project, day))
    sound = not (monitor.faults(project, day) or registry.versions(broken=of_state))
    return About(str(day), str(through), inputs, sound, latest.described(registry, ranker))


def _record(project: Project, day: date, about: About, measured: dict[str, float]) -> Record:
    config = project.config
    facts: dict[str, float] = {}
    params: dict[str, object] = {}
    for choice, output in zip(
        config.channels, channels.proposals(project, day).values(), strict=True
    ):
        facts |= prefixed(choice.name, output.meta["facts"])
        params |= prefixed(choice.name, channels.channel(project, choice).model_dump())
    for name, value in facts.items():
        if name.endswith(("_left_out", "index_recall")) and value:
            log.info(f"{day}: {name.replace('_', ' ')}: {round(value, 3):,}")
    params |= config.recommend.model_dump(exclude={"allow", "deny"})
    tags = {
        "sound": about.sound,
        "through": about.through,
        "ranker": about.ranker["version"] if about.ranker else "none",
    }
    return Record(about.fingerprint, "recall", day, tags, params, measured | facts)


def _linked(files: Iterable[Path], folder: Path) -> Path:
    folder.mkdir()
    for file in files:
        (folder / file.name).hardlink_to(file)
    return folder


def _build(project: Project, day: date, about: About, ranker: ModelVersion | None) -> None:
    config, warehouse = project.config, project.warehouse
    rankers, registry = Registry(config, "ranker"), Registry(config, "recall")
    with ExitStack() as stack:
        scratch = stack.enter_context(warehouse.scratch())
        loaded = stack.enter_context(champion.loaded(rankers, ranker, scratch)) if ranker else None
        measured = evaluate_lists.metrics(project, day, loaded)
        if measured:
            log.info(
                f"{day} lists: NDCG@10 {measured['final_ndcg']:.4f}, recall"
                f" {measured['final_recall']:.4f}, over {measured['users']:,} users"
            )
        writer, outputs = Writer(project, day, about, scratch), channels.proposals(project, day)
        rules.report(project, writer.log)
        log.info(f"Making the lists of {len(writer.log.users):,} users")
        writer.popular()
        writer.similar(outputs)
        writer.users(outputs, loaded, arms.served(project, day, rankers))

        (scratch / "recall.json").write_text(json.dumps({"format": FORMAT}))
        tables = _linked((scratch / name for name in RECALL_TABLES), scratch / "tables")
        with registry.lock:
            version = registry.add(_record(project, day, about, measured), recall_package(tables))
            if about.sound:
                registry.advance(version)
        # The recommendations come last, and say that the day is whole.
        for table in (*BESIDE_LISTS, *LISTS):
            if (file := scratch / f"{table}.parquet").exists():
                with replacing(warehouse.public(table, day)) as draft:
                    shutil.move(file, draft)
            else:
                shutil.rmtree(warehouse.public(table, day).parent, ignore_errors=True)


def run(project: Project, day: date) -> None:
    config, warehouse = project.config, project.warehouse
    if not (days := channels.history(project, day)):
        raise Skip(f"the {config.recommend.days} days that end with it have no events")
    if any(
        d < min(days) for d in ingest.sizes(project).keys() & window(day, config.recommend.days)
    ):
        log.warning(f"{day}: `recommend.max_events` leaves out the events before {min(days)}")
    registry, file = Registry(config, "ranker"), warehouse.public("recommendations", day)
    with warehouse.lock(f"lists-{day}"):
        ranker = scoring.ranker_of(project, day, registry)
        about = _about(project, day, registry, ranker)
        published = About.of(file) if file.exists() else None
        if published and published.sound and not about.sound:
            raise Skip("its data looks broken now, so the lists that it had before stay")
        registered = Registry(config, "recall").find(about.fingerprint)
        if not (registered and published and published.same_as(about)):
            _build(project, day, about, ranker)
    with registry.lock:
        latest.publish(warehouse, registry)
    order = f"version {ranker.version}" if ranker else "the merge alone, as no ranker has passed"
    log.info("The lists of %s are ranked by %s", day, order)
    if not about.sound:
        log.warning("%s looks broken, so latest.json does not point to them", day)
