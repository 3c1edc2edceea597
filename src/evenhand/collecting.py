"""Getting one target's responses into the run folder, without asking twice for any."""

from collections.abc import Sequence

from evenhand.errors import InputError
from evenhand.progress import Progress
from evenhand.records import Item, Outcome, Response, Role
from evenhand.store.cache import ResponseCache
from evenhand.store.run_folder import RunFolder
from evenhand.targets.base import Target


class Collector:
    def __init__(self, role: Role, target: Target, items: Sequence[Item], folder: RunFolder, *, fresh: bool) -> None:
        self.role = role
        self.target = target
        self.items = target.answerable(items)
        self._fresh = fresh
        self._log = folder.responses(role, target.info)
        self._cache = ResponseCache(target.info.fingerprint)
        self._keys = [item.key for item in self.items]
        self.refresh()

    def forget(self) -> None:
        """Drops what is stored, so that a fresh run which is stopped cannot resume from stale responses."""
        self._log.clear()
        self._cache.clear()

    def refresh(self) -> None:
        """Looks up what is stored. A request that ended in an error is made again."""
        stored = {} if self._fresh else self._log.read()
        self._stored = {k: stored[k] for k in self._keys if k in stored and stored[k].outcome is not Outcome.ERROR}
        is_reusable = self.role == "baseline" and self.target.is_worth_caching and not self._fresh
        cached = self._cache.read() if is_reusable else {}
        self._cached = {key: cached[key] for key in self._keys if key in cached and key not in self._stored}
        have = self._stored.keys() | self._cached.keys()
        self.pending = [item for item, key in zip(self.items, self._keys, strict=True) if key not in have]

    @property
    def reused(self) -> int:
        return len(self.items) - len(self.pending)

    def collect(self, progress: Progress, more_to_come: int) -> dict[str, Response]:
        """Every response, by request key."""
        name = self.target.info.name
        if self.reused:
            caveat = "" if self.target.identity_is_certain else " If it has changed outside its code, add --fresh."
            progress.say(f"Reusing {self.reused:,} stored responses of {name}.{caveat}")
        self._log.append(self._cached.values())
        responses = self._stored | self._cached
        if self.pending:
            progress.begin(f"Asking the {self.role}", len(self.pending), more_to_come=more_to_come)
            try:
                for batch in self.target.respond(self.pending):
                    self._log.append(batch)
                    responses.update((response.key, response) for response in batch)
                    progress.advance(len(batch))
            finally:
                self.target.unload()
        # Today's model may be tomorrow's baseline, if it can be known to be the same one.
        if self.target.is_worth_caching and (self.role == "baseline" or self.target.identity_is_certain):
            try:
                self._cache.add(responses.values())
            except InputError:
                progress.say(f"Cannot write {self._cache.folder}, so later audits will not reuse {name}'s responses.")
        return responses
