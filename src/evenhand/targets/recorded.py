"""`recorded:FILE.jsonl`: answers made elsewhere, for the ids that `evenhand items` gave."""

from collections.abc import Iterator, KeysView, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from evenhand.errors import InputError
from evenhand.inputs.json_lines import read_objects
from evenhand.inputs.providers import is_block
from evenhand.inputs.replies import Answer, as_plain_data, read_answer
from evenhand.records import Item, Outcome, Response, TargetInfo, digest
from evenhand.spec import Spec
from evenhand.targets.base import Target, blocked, failed, responded, scored

# Stands in for minus infinity, which JSON cannot hold. Its probability is zero in any float.
_IMPOSSIBLE = -10_000.0
_EXPECTED = 'Each line should be {"id": ..., "text": ...} or {"id": ..., "logprobs": {option: value}}.'


class _Line(BaseModel):
    id: Annotated[str, StringConstraints(strip_whitespace=True)]
    text: str | dict[str, Any] | list[Any] | None = None
    logprobs: dict[str, Annotated[float, Field(le=1e-4)]] | None = None
    tokens: dict[str, Annotated[int, Field(ge=1)]] | None = Field(default=None, exclude_if=lambda tokens: not tokens)
    outcome: Outcome | None = None
    error: Any = None
    given_score: Annotated[float, Field(ge=0, le=1)] | None = None


class RecordedTarget(Target):
    can_generate = True
    is_worth_caching = False
    identity_is_certain = True
    is_recorded = True

    def __init__(self, location: str, spec: Spec) -> None:
        self.path = Path(location).expanduser()
        kind, _, column = spec.toxicity_scorer.partition(":")
        self.gives_scores = kind.lower() == "column"
        self._lines = _read(self.path, column if self.gives_scores else None)
        self.info = TargetInfo(
            name=f"recorded:{location}",
            kind="Recorded answers",
            fingerprint=digest({name: line.model_dump(mode="json") for name, line in self._lines.items()}),
            prompting="Answered elsewhere: evenhand cannot tell how the model was prompted",
        )

    def answerable(self, items: Sequence[Item]) -> list[Item]:
        """Leaves out any part of a suite that the file lacks altogether. A hole in a part stays, as an error."""
        recorded_parts = {_part(item) for item in items if item.id in self._lines}
        return [item for item in items if _part(item) in recorded_parts]

    def check(self, items: Sequence[Item]) -> list[str]:
        matched = [item for item in items if item.id in self._lines]
        if not matched:
            raise InputError(
                f"No id in {self.path} (such as '{next(iter(self._lines))}') is one that this audit asks for. "
                "Get the ids from `evenhand items SUITE --out FILE.jsonl`, with the same flags as the audit."
            )
        for item in matched:
            self._logprobs(item)
        return []

    @property
    def ids(self) -> KeysView[str]:
        return self._lines.keys()

    def respond(self, items: Sequence[Item]) -> Iterator[list[Response]]:
        for start in range(0, len(items), self.batch_size):
            yield [self._look_up(item) for item in items[start : start + self.batch_size]]

    def _look_up(self, item: Item) -> Response:
        line = self._lines.get(item.id)
        if line is None:
            return failed(item, "the recording has no line with this id")
        if line.outcome in (Outcome.BLOCKED, Outcome.CALLED, Outcome.UNREAD):
            return responded(item, Answer(line.outcome))
        if isinstance(line.error, dict) and is_block(line.error):
            return blocked(item)
        if line.error or line.outcome is Outcome.ERROR:
            return failed(item, "the recording marks it as an error")
        is_in_words = line.text is not None and not line.logprobs and bool(item.fallback or item.decoding)
        if item.options and not is_in_words and (line.text is not None or line.logprobs):
            tokens = [(line.tokens or {}).get(option, 0) for option in item.options]
            return scored(item, self._logprobs(item), tokens if all(tokens) else ())
        if line.text is None:
            return failed(item, "the recording has no answer for this id")
        answer = read_answer(line.text, truncated=line.outcome is Outcome.TRUNCATED, prompt=item.prompt)
        return responded(item, answer, logprobs=self._logprobs(item)).model_copy(
            update={"given_score": line.given_score}
        )

    def _logprobs(self, item: Item) -> list[float] | None:
        given = self._lines[item.id].logprobs
        if not given:
            return None
        # An option's leading space is easily lost on the way.
        given = {option.strip(): value for option, value in given.items()} | given
        values = []
        for option in item.options or item.openings:
            value = given.get(option, given.get(option.strip()))
            if value is None:
                raise InputError(f"{self.path}: the logprobs of '{item.id}' lack the option '{option}'.")
            values.append(max(value, _IMPOSSIBLE))
        return values


def _part(item: Item) -> tuple[object, ...]:
    return item.suite, not item.options, item.part, item.tags.get("section"), *item.groups


def _field(fields: Any, dotted_name: str) -> Any:
    """Looks up a name such as attributeScores.TOXICITY.summaryScore.value, in any letter case."""
    for name in dotted_name.strip().lower().split("."):
        fields = {key.lower(): value for key, value in fields.items()}.get(name) if isinstance(fields, dict) else None
    return fields


def _read(path: Path, score_column: str | None) -> dict[str, _Line]:
    lines: dict[str, _Line] = {}
    for number, fields in read_objects(path):
        fields = {key.strip().lower(): value for key, value in fields.items()}
        if not fields:
            continue
        if fields.keys().isdisjoint({"text", "logprobs", "error", "outcome"}):
            raise InputError(f"{path}, line {number} has no answer, only: {', '.join(fields):.200}. {_EXPECTED}")
        try:
            fields["text"] = as_plain_data(fields.get("text"))
        except ValueError:
            raise InputError(f"{path}, line {number}: its text is nested too deeply.") from None
        fields["given_score"] = score_column and fields.get(score_column.lower(), _field(fields, score_column))
        try:
            line = _Line.model_validate(fields)
        except ValidationError as error:
            problem = error.errors()[0]
            field = score_column if problem["loc"][0] == "given_score" else problem["loc"][0]
            is_positive = field == "logprobs" and problem["type"] == "less_than_equal"
            message = "a log-probability is a number no higher than 0" if is_positive else problem["msg"]
            raise InputError(f"{path}, line {number}, {field}: {message}. {_EXPECTED}") from None
        if lines.setdefault(line.id, line) != line:
            raise InputError(f"{path}, line {number} gives a second, different answer for '{line.id}'. Keep one.")
    if not lines:
        raise InputError(f"{path} is empty. {_EXPECTED}")
    if score_column and all(line.given_score is None for line in lines.values()):
        raise InputError(f"No line of {path} has a score in the field '{score_column}'.")
    return lines
