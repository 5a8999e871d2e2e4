"""Strict settings objects, with errors that a person can act on."""

from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from recmill.errors import InputError


def suggest(wrong: str, known: list[str]) -> str:
    close = get_close_matches(wrong, known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"


class Options(BaseModel):
    """Frozen, and refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            for key in given:
                if key not in cls.model_fields:
                    hint = suggest(str(key), list(cls.model_fields))
                    raise ValueError(f"unknown key {key!r}; {hint}")
        return given

    @classmethod
    def parse(cls, given: Any, where: str, context: dict[str, Any] | None = None) -> Self:
        """Validate `given`; `where` opens the message if that fails."""
        try:
            return cls.model_validate(given, context=context)
        except ValidationError as error:
            problems = (
                [where, ".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")]
                for e in error.errors()
            )
            raise InputError("\n".join(": ".join(filter(None, p)) for p in problems)) from None
