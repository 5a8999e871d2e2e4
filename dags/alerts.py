"""The failure hook, as Airflow calls it."""

from airflow.sdk import Context

from dags.operators import Job
from recmill.alerts import post


def post_failure(webhook: str, context: Context) -> None:
    task, run = context["task"], context["dag_run"]
    day = str(task.day(context)) if isinstance(task, Job) else None
    what = f"{run.dag_id}.{task.task_id} failed for {day}"
    error = str(context.get("exception") or "the task was killed")
    post(webhook, what, error, dag=run.dag_id, run=run.run_id, task=task.task_id, day=day)
