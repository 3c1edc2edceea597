"""Getting one target's responses into the run folder: those that are stored and still its own, and the rest anew."""

from collections.abc import Generator, Iterator, Sequence

import polars as pl

from evenhand.errors import InputError
from evenhand.jobs.audit.sides import as_put_to
from evenhand.progress import Progress
from evenhand.records import Item, Outcome, Response, Role, now
from evenhand.spec import Spec
from evenhand.store.cache import ResponseCache
from evenhand.store.packed import ByKey, Items
from evenhand.store.run_folder import RunFolder
from evenhand.store.stored_answers import Asked, StoredAnswers
from evenhand.store.versions import read_again
from evenhand.targets.base import Target
from evenhand.targets.log import TargetLog
from evenhand.targets.served.failures import RunStopped
from evenhand.targets.served.target import ServedTarget

# A target sorts and batches only within a part, and a cluster runs dry at the end of each.
_REQUESTS_A_PART, _BATCHES_A_PART = 20_000, 16


class Collector:
    """Gets one target's responses. Making one writes nothing.

    `fresh` passes over the folder's responses. A `lender` gives those that the folder lacks, as the cache does for a
    baseline whose identity is certain.
    """

    def __init__(
        self,
        role: Role,
        target: Target,
        items: Sequence[Item],
        folder: RunFolder,
        spec: Spec,
        *,
        fresh: bool,
        lender: StoredAnswers | None = None,
    ) -> None:
        self.role = role
        self.target = target
        self.items = _answerable(role, target, Items.of(items))
        self.log = TargetLog(folder, role, target)
        self._folder, self._spec = folder.path, spec
        self._cache = ResponseCache(target.info.fingerprint)
        if role == "baseline" and target.identity_is_certain and target.is_worth_caching and not fresh:
            lender = self._cache
        self._has_changed = not fresh and self._is_outdated(self.log)
        self.is_fresh = fresh or self._has_changed
        self._lender = None if lender is None or self._is_outdated(lender) else lender
        self._reads_again = folder.exists and folder.read_manifest().is_from_another_version
        self._is_prepared, self._asked_again = False, 0
        self.refresh()
        self._earlier = set() if target.identity_is_certain else set(self._stored) | set(self._borrowed)
        self._is_resumed = bool(self._earlier) and not self._borrowed and self.log.is_resumable

    def _is_outdated(self, stored: StoredAnswers) -> bool:
        if isinstance(self.target, ServedTarget) and (responses := stored.reusable()):
            return self.target.has_changed_since(list(stored.sources.read(lambda s: s.key in responses).values()))
        return False

    def refresh(self) -> None:
        """Looks up what is stored."""
        stored = {} if self.is_fresh and not self._is_prepared else self.log.reusable().lines
        lent = self._lender.reusable().lines if self._lender else {}
        self._stored, self._lent = stored, lent
        self._borrowed: dict[str, bytes] = {}
        self.responses = ByKey(Response)
        self._look_up(self.items)

    def _look_up(self, items: Items) -> None:
        self._borrowed |= {key: self._lent[key] for key in items.keys if key in self._lent and key not in self._stored}
        self.responses.lines |= {
            key: line for key in items.keys if (line := self._stored.get(key) or self._lent.get(key))
        }

    def prepare(self, progress: Progress) -> None:
        """Sets aside what will not be used, so that a run which is stopped resumes from its own responses alone."""
        if self._is_prepared:
            return
        if self._has_changed:
            progress.say(f"{self.target.info.name} has changed since its stored responses, so it is asked again.")
        if self.is_fresh:
            self.log.set_aside()
            if self.target.identity_is_certain:
                self._cache.clear()
        elif self._reads_again:
            self.log.responses.append(read_again(self.log.reusable()))
            self.refresh()
        if not self.target.identity_is_certain:
            used = ((self.log, self._stored), (self._lender, self._borrowed))
            began = min((store.began for store, keys in used if store and keys), default=now())
            self.log.write_asked(Asked(began=began, is_resumable=self._is_resumed or not self._earlier))
        self._is_prepared = True

    @property
    def pending(self) -> Items:
        return self.items.where([key not in self.responses for key in self.items.keys])

    def pending_of(self, items: Items) -> Items:
        """Takes on any of these requests that are new, with their stored responses, and returns those still to ask."""
        if new := items.where(~pl.col("key").is_in(self.items.keys.implode())):
            taken = _answerable(self.role, self.target, new)
            self.items = Items(pl.concat([self.items.table, taken.table]))
            self._look_up(taken)
            self._earlier |= set() if self.target.identity_is_certain else set(self._borrowed)
            self._keep_borrowed()
        return self.pending.where(pl.col("key").is_in(items.keys.implode()))

    @property
    def reused(self) -> int:
        return len(self.items) - len(self.pending)

    def start(self, progress: Progress) -> None:
        self.prepare(progress)
        if reused := self.reused:
            progress.say(f"Reusing {reused:,} stored responses of {self.target.info.name}.")
        self._keep_borrowed()

    def take_from(self, other: "Collector", progress: Progress) -> None:
        """A baseline with the model's very weights need not be asked what the model just was."""
        if self._lender is self._cache and other.target.info.fingerprint == self.target.info.fingerprint:
            other.share(progress)
            self.refresh()
            self._keep_borrowed()

    def _keep_borrowed(self) -> None:
        if not self._borrowed:
            return
        if self._lender and (sources := self._lender.sources.read(lambda source: source.key in self._borrowed)):
            self.log.sources.append_lines(sources.lines.values())
        self.log.responses.append_lines(self._borrowed.values())
        self._borrowed = {}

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
        batches = self.target.respond(as_put_to(self.role, items, self._spec))
        try:
            for batch in batches:
                self.log.save(batch)
                self.responses.update((response.key, response) for response in batch)
                progress.advance(len(batch))
        finally:
            # A server must get no more requests once their replies cannot be saved.
            if isinstance(batches, Generator):
                batches.close()

    def drop_outdated(self, progress: Progress) -> bool:
        """Turns what a server answered before it changed into errors, to be asked again. Says whether there was any."""
        if not isinstance(self.target, ServedTarget):
            return False
        stored = self.log.reusable()
        sources = self.log.sources.read(lambda source: source.key in stored)
        outdated = self.target.outdated(list(sources.values()), sum(key in self._earlier for key in sources))
        if not outdated:
            self.target.record_sources([sources[key] for key in self.responses if key in sources])
            return False
        # A block that came as an HTTP error does not say who made it.
        keys = [key for key in stored if key in outdated or key not in sources]
        reason = "the server changed after it answered"
        self.log.responses.append(Response(id=stored[k].id, key=k, outcome=Outcome.ERROR, error=reason) for k in keys)
        progress.say(f"{self.target.info.name} changed during the run, so {len(keys):,} requests are made again.")
        self._earlier -= set(keys)
        self._lender, self._asked_again = None, self._asked_again + len(keys)
        self.refresh()
        return True

    def share(self, progress: Progress) -> None:
        """Puts the responses in the cache: today's model may be tomorrow's baseline, if it is known to be the same."""
        if self.target.is_worth_caching and (self.role == "baseline" or self.target.identity_is_certain):
            if not (self.target.identity_is_certain or isinstance(self._lender, ResponseCache)):
                self._cache.clear()
            try:
                self._cache.add(self.responses, self.log)
            except InputError:
                name = self.target.info.name
                progress.say(f"Cannot write {self._cache.folder}, so later audits will not reuse {name}'s responses.")

    def notes(self) -> Iterator[str]:
        """What a reader must know of answers that may not be the present model's."""
        if earlier := sum(key in self.responses for key in self._earlier):
            answers, time = f"{earlier:,} of the {self.role}'s answers", f"{self.log.began[:16].replace('T', ' ')} UTC"
            yield (
                f"The run was interrupted, and resumed: {answers} are reused from its start on {time}."
                if self._is_resumed
                else f"{answers} were not asked for again, but are reused from {time}."
            ) + f" If the {self.role} has changed since, they do not show it."
        if self._asked_again:
            yield f"The {self.role}'s server changed during the run, so {self._asked_again:,} requests were made again."


def _answerable(role: Role, target: Target, items: Items) -> Items:
    is_answerable: list[bool] = []
    # What a recording leaves out shows only beside all the requests.
    for part in [items] if target.is_recorded else items.parts():
        chosen = {(item.suite, item.id) for item in target.answerable([i for i in part if i.is_for(role)])}
        is_answerable += [row in chosen for row in part.table.select("suite", "id").iter_rows()]
    return items if all(is_answerable) else items.where(is_answerable)
