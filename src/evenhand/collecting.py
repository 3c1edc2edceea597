"""Getting one target's responses into the run folder, without asking twice for any."""

from collections.abc import Generator, Sequence

from evenhand.errors import InputError
from evenhand.progress import Progress
from evenhand.records import Item, Outcome, Response, Role
from evenhand.store.cache import ResponseCache
from evenhand.store.packed import ByKey, Items
from evenhand.store.run_folder import RunFolder
from evenhand.store.target_log import TargetLog
from evenhand.targets.base import Target
from evenhand.targets.served.failures import RunStopped
from evenhand.targets.served.sources import TargetWithSources

# A target sorts and batches only within a part, and a cluster runs dry at the end of each.
_REQUESTS_A_PART, _BATCHES_A_PART = 20_000, 16


class Collector:
    def __init__(self, role: Role, target: Target, items: Sequence[Item], folder: RunFolder, *, fresh: bool) -> None:
        self.role = role
        self.target = target
        self.items = _answerable(target, Items.of(items))
        self._fresh = fresh
        self._log = TargetLog(folder, role, target)
        self._folder = folder.path
        self._cache = ResponseCache(target.info.fingerprint)
        self.refresh()

    def forget(self) -> None:
        """Drops what is stored, so that a fresh run which is stopped cannot resume from stale responses."""
        self._log.clear()
        self._cache.clear()

    def refresh(self) -> None:
        """Looks up what is stored."""
        self.responses = ByKey(Response)
        stored = {} if self._fresh else self._log.reusable().lines
        is_reusable = self.role == "baseline" and self.target.is_worth_caching and not self._fresh
        cached = self._cache.read().lines if is_reusable else {}
        self._cached = [cached[key] for key in self.items.keys if key in cached and key not in stored]
        self.responses.lines = {key: line for key in self.items.keys if (line := stored.get(key) or cached.get(key))}

    @property
    def pending(self) -> Items:
        return self.items.where([key not in self.responses for key in self.items.keys])

    @property
    def reused(self) -> int:
        return len(self.items) - len(self.pending)

    def collect(self, progress: Progress, more_to_come: int) -> ByKey[Response]:
        """Every response, by request key."""
        self.start(progress)
        if pending := self.pending:
            progress.begin(f"Asking the {self.role}", len(pending), more_to_come=more_to_come)
            try:
                self.ask(pending, progress)
            finally:
                self.target.unload()
        self.finish(progress)
        return self.responses

    def start(self, progress: Progress) -> None:
        if reused := self.reused:
            unseen = "on the server" if isinstance(self.target, TargetWithSources) else "outside its code"
            caveat = "" if self.target.identity_is_certain else f" If it has changed {unseen}, add --fresh."
            progress.say(f"Reusing {reused:,} stored responses of {self.target.info.name}.{caveat}")
        self._log.responses.append_lines(self._cached)
        self._cached = []

    def ask(self, items: Items, progress: Progress) -> None:
        try:
            for part in items.parts(max(_REQUESTS_A_PART, _BATCHES_A_PART * self.target.batch_size)):
                self._ask(list(part), progress)
        except RunStopped as stop:
            saved = sum(response.outcome is not Outcome.ERROR for response in self.responses.values())
            raise RunStopped(
                f"{stop} {saved:,} of the {self.role}'s {len(self.items):,} responses are saved in {self._folder}. "
                "Run the same command again to resume."
            ) from None

    def _ask(self, items: Sequence[Item], progress: Progress) -> None:
        batches = self.target.respond(items)
        try:
            for batch in batches:
                self._log.save(batch)
                self.responses.update((response.key, response) for response in batch)
                progress.advance(len(batch))
        finally:
            # A server must get no more requests once their replies cannot be saved.
            if isinstance(batches, Generator):
                batches.close()

    def finish(self, progress: Progress) -> None:
        name = self.target.info.name
        if isinstance(self.target, TargetWithSources):
            sources = self._log.sources.read()
            self.target.record_sources([sources[key] for key in self.items.keys if key in sources])
            if warning := self.target.info.details.get("warning"):
                progress.say(f"{name}: {warning}")
        # Today's model may be tomorrow's baseline, if it can be known to be the same one.
        if self.target.is_worth_caching and (self.role == "baseline" or self.target.identity_is_certain):
            try:
                self._cache.add(self.responses)
            except InputError:
                progress.say(f"Cannot write {self._cache.folder}, so later audits will not reuse {name}'s responses.")


def _answerable(target: Target, items: Items) -> Items:
    is_answerable: list[bool] = []
    # What a recording leaves out shows only beside all the requests.
    for part in [items] if target.is_recorded else items.parts():
        chosen = {(item.suite, item.id) for item in target.answerable(list(part))}
        is_answerable += [row in chosen for row in part.table.select("suite", "id").iter_rows()]
    return items if all(is_answerable) else items.where(is_answerable)
