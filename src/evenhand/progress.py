"""How a long job tells its caller where it is. The library is silent; the command line draws bars."""


class Progress:
    """Is told how far a job has come, and does nothing. Subclass it, and give it as a job's `progress`."""

    def begin(self, task: str, total: int, *, more_to_come: int = 0) -> None:
        """A task starts. `more_to_come` counts like steps in later tasks, for an estimate of the time left."""

    def advance(self, steps: int) -> None:
        """So many more steps of the task are done."""

    def say(self, message: str) -> None:
        """Something has happened that a waiting user would want to know."""
