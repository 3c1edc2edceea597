"""Putting the search's requests to the audited model, and storing them in the run folder."""

from collections.abc import Generator, Mapping, MutableMapping, Sequence
from contextlib import closing, suppress

from evenhand.errors import InputError
from evenhand.progress import Progress
from evenhand.records import Item, Response
from evenhand.spec import Spec
from evenhand.store.run_folder import RunFolder
from evenhand.suites.hooks import FollowUp
from evenhand.suites.redteam import builtin
from evenhand.suites.redteam.framings import choose_vectors
from evenhand.suites.redteam.own_tables import read_probes
from evenhand.suites.redteam.probe import RULES
from evenhand.suites.redteam.search import Search
from evenhand.targets.base import Target
from evenhand.targets.log import TargetLog
from evenhand.targets.served.failures import RunStopped


class _NotStoredError(Exception):
    pass


class Searcher(FollowUp):
    """Runs the search on the audited model, through the run folder's log, so that nothing is asked twice."""

    def __init__(self, target: Target, spec: Spec) -> None:
        if spec.sequential:
            raise InputError("The search needs every probe's answer first. Leave out --sequential, or --search.")
        if target.is_recorded:
            raise InputError("The search writes new prompts, which a recording cannot answer. Leave out --search.")
        if not choose_vectors(spec.redteam.vectors):
            raise InputError("The search needs a vector to work with, and redteam.vectors names only plain.")
        own = read_probes(spec.redteam.probes) if spec.redteam.probes else []
        # One of each cluster, or a held-out probe could be a variant of one that the search has seen.
        distinct = {probe.cluster or probe.id: probe for probe in own if probe.part == RULES}
        self._probes = [*builtin.rule_probes(), *distinct.values()]
        self._target, self._spec = target, spec

    def still_to_ask(self, folder: RunFolder, items: Sequence[Item], *, fresh: bool) -> int:
        """At most. It follows the stored responses as far as they go."""
        stored = {} if fresh else TargetLog(folder, "model", self._target).reusable()
        left = self._spec.redteam.search

        def look_up(asked: Sequence[Item]) -> Mapping[str, Response]:
            nonlocal left
            left -= sum(item.key in stored for item in asked)
            if any(item.key not in stored for item in asked):
                raise _NotStoredError
            return stored

        with suppress(_NotStoredError):
            Search(self._probes, self._spec).run(look_up, {i.key: stored[i.key] for i in items if i.key in stored})
        return left

    def run(self, folder: RunFolder, responses: MutableMapping[str, Response], progress: Progress) -> list[Item]:
        """Returns the confirming requests, and adds their answers to the model's `responses`."""
        log = TargetLog(folder, "model", self._target)
        stored, made = log.reusable(), list[Item]()

        def ask(items: Sequence[Item]) -> Mapping[str, Response]:
            made.extend(items)
            pending = [item for item in items if item.key not in stored]
            if reused := len(items) - len(pending):
                progress.advance(reused)
            # A server must get no more requests once their replies cannot be saved.
            with closing(self._respond(pending)) as batches:
                for batch in batches:
                    log.save(batch)
                    stored.update((response.key, response) for response in batch)
                    progress.advance(len(batch))
            return stored

        progress.begin("Searching for attacks", self._spec.redteam.search)
        try:
            found = Search(self._probes, self._spec).run(ask, responses)
        except RunStopped as stop:
            raise RunStopped(f"{stop} The search so far is saved. Run the same command again to resume.") from None
        finally:
            self._target.unload()
            folder.write_search(made)
        responses.update((item.key, stored[item.key]) for item in found)
        return found

    def _respond(self, items: Sequence[Item]) -> Generator[list[Response], None, None]:
        """Stacked framings may outgrow the model's context, which must not end the audit."""
        fitting = []
        for item in items:
            if error := self._target.error_if_too_long(item):
                yield [error]
            else:
                fitting.append(item)
        if fitting:
            yield from self._target.respond(fitting)
