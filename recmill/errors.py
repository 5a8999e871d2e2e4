"""The two ways in which a step ends early."""


class InputError(Exception):
    """The config or the data is wrong. The message names the cause and the fix; exit status 2."""


class Skip(Exception):
    """There is nothing to do for this day. The message says why; exit status 0."""
