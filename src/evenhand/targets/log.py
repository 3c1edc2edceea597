"""What a run folder holds of one target."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from evenhand.files import writing
from evenhand.records import Response, Role
from evenhand.store.run_folder import RunFolder
from evenhand.store.stored_answers import StoredAnswers
from evenhand.targets.base import Target
from evenhand.targets.served.target import ServedTarget


class TargetLog(StoredAnswers):
    """The responses that a run folder holds of one target, with their sources and dates."""

    def __init__(self, folder: RunFolder, role: Role, target: Target) -> None:
        self._folder, self._role, self._target = folder, role, target
        log = folder.responses(role, target.info).path
        super().__init__(log, folder.path / "sources" / log.name, folder.path / "asked" / f"{log.stem}.json")

    @property
    def is_resumable(self) -> bool:
        """Whether the responses are all those of an interrupted run."""
        if self._folder.has_scores or not self._folder.exists:
            return False
        if asked := self.asked:
            return asked.is_resumable
        manifest = self._folder.read_manifest()
        named = manifest.targets.get(self._role)
        return manifest.finished is None and named is not None and named.fingerprint == self._target.info.fingerprint

    def save(self, batch: Sequence[Response]) -> None:
        """Appends a batch. The sources go first, so that no stored response lacks its own."""
        if isinstance(self._target, ServedTarget):
            unsaved = self._target.sources
            self.sources.append(unsaved.pop(response.key) for response in batch if response.key in unsaved)
        self.responses.append(batch)

    def set_aside(self) -> None:
        """Moves the responses into `earlier`, where no run looks. They are kept since they may have been paid for."""
        earlier = self._folder.path / "earlier" / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
        with writing(earlier):
            for path in filter(Path.exists, self.paths):
                (earlier / path.parent.name).mkdir(parents=True, exist_ok=True)
                path.replace(earlier / path.parent.name / path.name)

    def close(self) -> None:
        """Marks the run as finished, so that the next one does not resume it."""
        if asked := self.asked:
            self.write_asked(asked.model_copy(update={"is_resumable": False}))
