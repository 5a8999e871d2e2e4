"""The Airflow DAG `<name>_daily`. The run for a day starts when that day ends."""

from dags.tasks import build, projects
from recmill.steps import DAILY

for path, config in projects():
    globals()[f"{config.name}_daily"] = build(path, config, "daily", "0 0 * * *", DAILY)
