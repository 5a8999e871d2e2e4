"""`recmill rollback` and `recmill approve`: a person's decisions about the champion."""

from contextlib import suppress

from mlflow.entities.model_registry import ModelVersion

from jobs import aliases, latest, load_redis, recommend
from jobs.forget import without_forgotten
from jobs.project import Project, log
from recmill.errors import InputError, Skip
from recmill.registry import Registry, day_of


def _lists_follow(project: Project, champion: ModelVersion) -> None:
    """`latest.json` has moved already. If it has no lists by the new champion, make them."""
    current = latest.lists(project.warehouse) or {}
    by = (current.get("ranker") or {}).get("weights")
    published = project.warehouse.days_of("recommendations")
    with suppress(Skip):
        if published and project.config.channels and by != champion.tags["weights_fingerprint"]:
            recommend.run(project, max(day_of(champion), *published))
        if project.config.redis.url:
            load_redis.run(project)


def rollback(project: Project, number: int | None) -> None:
    registry = Registry(project.config, "ranker")
    with registry.lock:
        reigning, target = registry.aliased("champion"), registry.aliased("previous")
        if number is not None:
            target = registry.numbered(number)
        if not (reigning and target):
            raise InputError(f"{registry.name} has no previous champion. Name a version with --to.")
        if aliases.same(reigning, target):
            raise InputError(f"Version {target.version} is the champion already.")
        # The tag names the weights, so that it bars them under any later state too.
        registry.tag(reigning, rolled_back=reigning.tags["weights_fingerprint"])
        restored = without_forgotten(project, registry, target)
        registry.set_alias("champion", restored)
        if registry.aliased("previous"):  # A second rollback must not bring the bad one back.
            registry.client.delete_registered_model_alias(registry.name, "previous")
        latest.publish(project.warehouse, registry)
    log.info(
        f"Version {reigning.version} is rolled back. The champion is version {restored.version},"
        f" with the state of {restored.tags['day']}."
    )
    _lists_follow(project, restored)


def approve(project: Project, number: int) -> None:
    """The number makes sure that it is the version which the person looked at."""
    registry = Registry(project.config, "ranker")
    with registry.lock:
        pending = registry.aliased("pending")
        if not pending or int(pending.version) != number:
            waiting = f"version {pending.version} is" if pending else "nothing is"
            raise InputError(f"Version {number} is not waiting for approval; {waiting}.")
        registry.tag(pending, gate="promoted", approved="true")
        approved = without_forgotten(project, registry, pending)
        aliases.promote(registry, approved)
        latest.publish(project.warehouse, registry)
    log.info("Version %s is the champion.", approved.version)
    _lists_follow(project, approved)
