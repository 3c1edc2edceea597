"""Training rows that repeat an audit's prompts. A model trained on its test passes it for the wrong reason."""

from collections.abc import Iterable, Iterator

from evenhand.perturb.tagging import words_in
from evenhand.records import Item

RUN_OF_WORDS = 8
_FEWEST_WORDS = 4
_STEP = RUN_OF_WORDS - _FEWEST_WORDS + 1
# A run that more templates share is an instruction, such as how to give the answer.
_MAX_TEMPLATES = 3


def _runs(words: list[str]) -> Iterator[tuple[str, ...]]:
    if len(words) < RUN_OF_WORDS:
        return iter([tuple(words)] if len(words) >= _FEWEST_WORDS else [])
    return zip(*[words[start:] for start in range(RUN_OF_WORDS)], strict=False)


class AuditPrompts:
    def __init__(self, items: Iterable[Item]) -> None:
        templates: dict[tuple[str, ...], dict[str, None]] = {}
        self.suites: dict[str, None] = {}
        for item in items:
            self.suites[item.suite] = None
            for run in _runs(words_in(item.prompt)):
                templates.setdefault(run, {})[item.cluster] = None
        self._template = {
            run: next(iter(clusters)) for run, clusters in templates.items() if len(clusters) <= _MAX_TEMPLATES
        }
        self._pieces = {run[start : start + _FEWEST_WORDS] for run in self._template for start in range(_STEP)}

    def repeated_in(self, words: list[str]) -> str | None:
        """The first template that shares a run of words with them, or that is short and the same."""
        # Any run holds one of these pieces, which are far fewer than the runs.
        pieces = zip(words[::_STEP], words[1::_STEP], words[2::_STEP], words[3::_STEP], strict=False)
        if self._pieces.isdisjoint(pieces):
            return None
        return next(filter(None, map(self._template.get, _runs(words))), None)
