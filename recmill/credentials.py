"""Keeping the passwords and tokens in URIs out of config files and logs."""

import os
import re
from typing import Any, TextIO

from recmill.errors import InputError

USER_INFO = re.compile(r"(?<=://)[^/\s]+@")
PARAMETER = re.compile(
    r"(?i)([?&;][\w.-]*(?:password|pwd|token|secret|key|sig|signature)=)[^&;\s'\"]+"
)


def expanded(text: str) -> str:
    """With each `${NAME}` replaced from the environment."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(f"The config uses {match[0]}, but {match[1]} is not set.")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def redacted(text: str) -> str:
    return PARAMETER.sub(r"\1***", USER_INFO.sub("***@", text))


class Redacting:
    """A text stream that hides them in all that passes, libraries' warnings and traces included."""

    def __init__(self, stream: TextIO | Any) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(redacted(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
