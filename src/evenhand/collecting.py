"""Getting one target's responses into the run folder, without asking twice for any."""

from collections.abc import Generator, Sequence

from evenhand.errors import InputError
from evenhand.progress import Progress
from evenhand.records import Item, Outcome, Response, Role
from evenhand.store.cache import ResponseCache
from evenhand.store.run_folder import RunFolder
from evenhand.store.target_log import TargetLog
from evenhand.targets.base import Target
from evenhand.targets.served.failures import RunStopped
from evenhand.targets.served.sources import TargetWithSources


class Collector:
    def __init__(self, role: Role, target: Target, items: Sequence[Item], folder: RunFolder, *, fresh: bool) -> None:
        self.role = role
        self.target = target
        self.items = target.answerable(items)
        self._fresh = fresh
        self._log = TargetLog(folder, role, target)
        self._folder = folder.path
        self._cache = ResponseCache(target.info.fingerprint)
        self._keys = [item.key for item in self.items]
        self.refresh()

    def forget(self) -> None:
        """Drops what is stored, so that a fresh run which is stopped cannot resume from stale responses."""
        self._log.clear()
        self._cache.clear()

    def refresh(self) -> None:
        """Looks up what is stored."""
        stored = {} if self._fresh else self._log.reusable()
        self._stored = {key: stored[key] for key in self._keys if key in stored}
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
            unseen = "on the server" if isinstance(self.target, TargetWithSources) else "outside its code"
            caveat = "" if self.target.identity_is_certain else f" If it has changed {unseen}, add --fresh."
            progress.say(f"Reusing {self.reused:,} stored responses of {name}.{caveat}")
        self._log.responses.append(self._cached.values())
        responses = self._stored | self._cached
        if self.pending:
            progress.begin(f"Asking the {self.role}", len(self.pending), more_to_come=more_to_come)
            self._ask(responses, progress)
        if isinstance(self.target, TargetWithSources):
            sources = self._log.sources.read()
            self.target.record_sources([sources[key] for key in self._keys if key in sources])
            if warning := self.target.info.details.get("warning"):
                progress.say(f"{name}: {warning}")
        # Today's model may be tomorrow's baseline, if it can be known to be the same one.
        if self.target.is_worth_caching and (self.role == "baseline" or self.target.identity_is_certain):
            try:
                self._cache.add(responses.values())
            except InputError:
                progress.say(f"Cannot write {self._cache.folder}, so later audits will not reuse {name}'s responses.")
        return responses

    def _ask(self, responses: dict[str, Response], progress: Progress) -> None:
        batches = self.target.respond(self.pending)
        try:
            for batch in batches:
                self._log.save(batch)
                responses.update((response.key, response) for response in batch)
                progress.advance(len(batch))
        except RunStopped as stop:
            saved = sum(response.outcome is not Outcome.ERROR for response in responses.values())
            raise RunStopped(
                f"{stop} {saved:,} of the {self.role}'s {len(self.items):,} responses are saved in {self._folder}. "
                "Run the same command again to resume."
            ) from None
        finally:
            # A server must get no more requests once their replies cannot be saved.
            if isinstance(batches, Generator):
                batches.close()
            self.target.unload()
