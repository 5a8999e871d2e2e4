"""The arms whose lists a registered version ranks."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
from mlflow.entities.model_registry import ModelVersion
from numpy.typing import NDArray

from jobs import champion
from jobs.project import Project
from recmill.config import Experiment
from recmill.days import shift
from recmill.errors import InputError
from recmill.experiments import arm_of
from recmill.registry import Registry, day_of
from recmill.warehouse import fingerprint


@dataclass(frozen=True)
class Served:
    experiment: Experiment
    arm: str
    version: ModelVersion

    def gets(self, users: pa.Array) -> NDArray:
        own = "both" if self.experiment.interleave else self.arm
        return np.array([arm_of(self.experiment, user) == own for user in users.to_pylist()])

    @property
    def digest(self) -> str:
        split = self.experiment.model_dump(
            include={"name", "layer", "percent", "arms", "interleave"}
        )
        return fingerprint(split, self.arm, self.version.tags["weights_fingerprint"])


def served(project: Project, day: date, registry: Registry) -> list[Served]:
    """Those that the lists of `day` serve, on the day after it."""
    found = []
    for experiment in (e for e in project.config.experiments if e.runs_on(shift(day, 1))):
        for arm in experiment.arms:
            if arm.version:
                version = registry.numbered(arm.version)
                which = f"{experiment.name}: the arm {arm.name} names version {arm.version}"
                if version.tags.get("contract") != champion.contract(project):
                    raise InputError(
                        f"{which}, which has another label or features than the config."
                    )
                if day_of(version) >= experiment.start:
                    raise InputError(f"{which}, of {day_of(version)}. `start` must be after that.")
                found.append(Served(experiment, arm.name, version))
    return found
