"""The failure hook's message."""

import logging

import requests

from recmill.credentials import expanded, redacted

log = logging.getLogger(__name__)


def post(webhook: str, what: str, error: str, **facts: str | None) -> bool:
    """Whether it was delivered. `text` is the key that Slack, Mattermost and their like show."""
    error = redacted(error)
    # The error can quote the log, and chat tools would read <...> in it as a mention or a link.
    quoted = error.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    message = {"text": f"recmill: {what}: {quoted}", **facts, "error": error}
    try:
        requests.post(expanded(webhook), json=message, timeout=10).raise_for_status()
    except requests.RequestException as failure:
        # Its message holds the URL, and a webhook's whole URL is its secret.
        log.error("The failure could not be posted to the webhook: %s", type(failure).__name__)
        return False
    return True
