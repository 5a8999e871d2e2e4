"""Moving the ranker's aliases. Callers hold the registry's lock."""

from mlflow.entities.model_registry import ModelVersion

from recmill.registry import Registry, day_of


def same(one: ModelVersion | None, other: ModelVersion | None) -> bool:
    return bool(one and other and str(one.version) == str(other.version))


def promote(registry: Registry, version: ModelVersion) -> None:
    reigning = registry.aliased("champion")
    if reigning and not same(reigning, version):
        registry.set_alias("previous", reigning)
    registry.set_alias("champion", version)
    if (pending := registry.aliased("pending")) and day_of(pending) <= day_of(version):
        registry.client.delete_registered_model_alias(registry.name, "pending")


def hold(registry: Registry, version: ModelVersion) -> None:
    """Offer a winner for approval, unless one of a later day is waiting or it reigns already."""
    pending = registry.aliased("pending")
    if not same(version, registry.aliased("champion")) and (
        not pending or day_of(pending) <= day_of(version)
    ):
        registry.set_alias("pending", version)
