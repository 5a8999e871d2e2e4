"""The Airflow DAG `<name>_weekly`. The run for a week starts when its Sunday ends."""

from dags.tasks import build, projects
from recmill.steps import WEEKLY

for path, config in projects():
    globals()[f"{config.name}_weekly"] = build(path, config, "weekly", "0 0 * * 1", WEEKLY)
