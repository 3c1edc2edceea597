"""The one error that means "your input, not our bug"."""


class InputError(Exception):
    """Bad input or usage. The message says what is wrong and what to do; the command line exits with status 2."""
