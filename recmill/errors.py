"""The ways in which a step ends early."""


class InputError(Exception):
    """The config or the data is wrong. The message names the cause and the fix; exit status 2."""


class NoFiles(InputError):
    """A `path` matches nothing."""


class Skip(Exception):
    """There is nothing to do for this day. The message says why; exit status 0."""


class NotReady(Exception):
    """The day's data is not complete yet. The message says what is awaited."""


# For Airflow, which asks for these with `recmill job --scheduled`.
SKIPPED_STATUS = 99
NOT_READY_STATUS = 75
