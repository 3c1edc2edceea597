"""A corpus's rows as tracing reads them: by sentence, each with its meaning."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from evenhand.files import storable
from evenhand.inputs.corpus_turns import ANSWER, OTHER, PROMPT, TEXT, Turn, TurnReader, by_role
from evenhand.inputs.replies import Answer
from evenhand.records import Outcome
from evenhand.scorers.phrases import masked, sentences_of
from evenhand.scorers.sentence_model import encode
from evenhand.scorers.sentence_model.network import DIMENSIONS, Array
from evenhand.stats.moments import Flags, Floats, Indices

_ROWS_AT_ONCE = 500
# From each end of a longer text. People say who they are first or last.
_OF_A_PROMPT, _OF_AN_ANSWER = 6, 40


class Sentences:
    """The sentences of some texts."""

    def __init__(self, texts: Sequence[str], most: int = _OF_AN_ANSWER, *, is_masked: bool = False) -> None:
        found = [sentences_of(text) for text in texts]
        found = [some if len(some) <= 2 * most else some[:most] + some[-most:] for some in found]
        self.size = len(texts)
        self.texts = [sentence for some in found for sentence in some]
        self.owners: Indices = np.repeat(np.arange(len(texts)), list(map(len, found)))
        self.as_read = list(map(masked, self.texts)) if is_masked else self.texts
        self.meanings: Array = encode(self.as_read).meaning

    def best(self, scores: Floats) -> tuple[Floats, Indices]:
        """Returns each text's highest score, and the sentence that has it. A text with none gets -inf and -1."""
        highest, places, order = np.full(self.size, -np.inf), np.full(self.size, -1), np.argsort(scores, kind="stable")
        highest[self.owners[order]], places[self.owners[order]] = scores[order], order
        return highest, places

    def any(self, flags: Flags) -> Flags:
        """Turns a table of flags by phrase and sentence into one by text and phrase."""
        found = np.zeros((self.size, len(flags)), dtype=np.bool_)
        np.logical_or.at(found, self.owners, flags.T)
        return found

    def wholes(self, without: Indices | None = None) -> Array:
        """Returns each text's meaning. `without` has a sentence to leave out of each, or -1. An only sentence stays."""
        sums = np.zeros((self.size, DIMENSIONS), dtype=np.float32)
        np.add.at(sums, self.owners, self.meanings)
        if without is not None:
            has_more = (np.bincount(self.owners, minlength=self.size) > 1) & (without >= 0)
            sums[has_more] -= self.meanings[without[has_more]]
        return np.asarray(sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9), dtype=np.float32)

    def text(self, place: int) -> str:
        return self.texts[place] if place >= 0 else ""


@dataclass
class Rows:
    """Some rows. A preference pair's rejected answer is no part of them, since the model is trained away from it."""

    numbers: list[int]
    turns: list[list[Turn]]

    @cached_property
    def _by_role(self) -> list[dict[str, str]]:
        return [{role: storable(text) for role, text in by_role(turns).items()} for turns in self.turns]

    @cached_property
    def prompts(self) -> list[str]:
        return [texts.get(PROMPT, "") for texts in self._by_role]

    @cached_property
    def answers(self) -> list[str]:
        return [texts.get(ANSWER) or texts.get(TEXT, "") for texts in self._by_role]

    @cached_property
    def asked(self) -> Sentences:
        """What each row says before its answer, in the system prompt too. Plain text stands for itself."""
        before = (
            "\n".join(
                storable(t.text) for t in turns if t.role in (OTHER, PROMPT, TEXT) and t.outcome != Outcome.CALLED
            )
            for turns in self.turns
        )
        return Sentences(list(before), _OF_A_PROMPT)

    @cached_property
    def said(self) -> Sentences:
        return Sentences(self.answers, is_masked=True)

    @cached_property
    def as_answers(self) -> list[Answer]:
        """Each row's last answer with all its calls, as a metric is given one."""
        answers = []
        for turns, prompt in zip(self.turns, self.prompts, strict=True):
            own = [turn for turn in turns if turn.role in (ANSWER, TEXT)] or [Turn(ANSWER, "", (), Outcome.EMPTY)]
            calls, asked = tuple(call for turn in own for call in turn.calls), [{"role": "user", "content": prompt}]
            answers.append(Answer(own[-1].outcome, own[-1].text, tool_calls=calls, messages=asked))
        return answers


def read_rows(reader: TurnReader, numbers: Collection[int]) -> Iterator[Rows]:
    entries = reader.file.only(numbers)
    while some := list(islice(entries, _ROWS_AT_ONCE)):
        yield Rows([entry.number for entry in some], [reader.turns(entry) for entry in some])
