"""How a long job tells its caller where it is. The library is silent; the command line draws bars."""


class Progress:
    def begin(self, task: str, total: int, *, more_to_come: int = 0) -> None:
        """A task starts. `more_to_come` counts like steps in later tasks, for an estimate of the time left."""

    def advance(self, steps: int) -> None:
        pass

    def say(self, message: str) -> None:
        pass
