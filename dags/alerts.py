"""The failure hook."""

import logging

import requests
from airflow.sdk import Context

from dags.operators import Job
from recmill.credentials import expanded, redacted

log = logging.getLogger(__name__)


def post_failure(webhook: str, context: Context) -> None:
    """`text` is the key that Slack, Mattermost and their like show."""
    task, run = context["task"], context["dag_run"]
    facts = {
        "dag": run.dag_id,
        "run": run.run_id,
        "task": task.task_id,
        "day": str(task.day(context)) if isinstance(task, Job) else None,
        "error": redacted(str(context.get("exception") or "the task was killed")),
    }
    # The error can quote the log, and chat tools would read <...> in it as a mention or a link.
    quoted = str(facts["error"]).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = f"recmill: {run.dag_id}.{task.task_id} failed for {facts['day']}: {quoted}"
    try:
        requests.post(
            expanded(webhook), json={"text": text, **facts}, timeout=10
        ).raise_for_status()
    except requests.RequestException as error:
        # Its message holds the URL, and a webhook's whole URL is its secret.
        log.error("The failure could not be posted to the webhook: %s", type(error).__name__)
