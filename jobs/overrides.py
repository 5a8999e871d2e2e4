"""`recmill rollback` and `recmill approve`: a person's decisions about the champion."""

from jobs import aliases
from jobs.forget import without_forgotten
from jobs.project import Project, log
from recmill.errors import InputError
from recmill.registry import Registry


def rollback(project: Project, number: int | None) -> None:
    registry = Registry(project.config, "ranker")
    with registry.lock:
        reigning, target = registry.aliased("champion"), registry.aliased("previous")
        if number is not None:
            target = next((v for v in registry.versions() if int(v.version) == number), None)
            if not target:
                raise InputError(f"{registry.name} has no version {number}.")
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
        aliases.publish(project.warehouse, registry)
    log.info(
        f"Version {reigning.version} is rolled back. The champion is version {restored.version},"
        f" with the state of {restored.tags['day']}."
    )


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
        aliases.publish(project.warehouse, registry)
    log.info("Version %s is the champion.", approved.version)
