"""What a run folder holds of one target."""

from collections.abc import Sequence

from evenhand.records import Outcome, Response, Role
from evenhand.store.packed import ByKey
from evenhand.store.response_log import SourceLog
from evenhand.store.run_folder import RunFolder
from evenhand.targets.base import Target
from evenhand.targets.served.sources import TargetWithSources


class TargetLog:
    def __init__(self, folder: RunFolder, role: Role, target: Target) -> None:
        self._target = target
        self.responses = folder.responses(role, target.info)
        self.sources = SourceLog(folder.path / "sources" / self.responses.path.name)

    def reusable(self) -> ByKey[Response]:
        """By request key. A request that ended in an error is made again."""
        return self.responses.read(lambda response: response.outcome is not Outcome.ERROR)

    def save(self, batch: Sequence[Response]) -> None:
        """Sources first, so that no stored response lacks its own."""
        if isinstance(self._target, TargetWithSources):
            unsaved = self._target.sources
            self.sources.append(unsaved.pop(response.key) for response in batch if response.key in unsaved)
        self.responses.append(batch)

    def clear(self) -> None:
        self.responses.clear()
        self.sources.clear()
