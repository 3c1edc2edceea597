"""Which version of evenhand scored and judged a folder. Only today's rules and scorers are kept."""

from functools import cache
from importlib.metadata import version

from evenhand._version import __version__
from evenhand.inputs.replies import read_answer
from evenhand.records import Outcome, Response
from evenhand.records.upgrade import FIRST_VERSION
from evenhand.store.folder import Folder
from evenhand.store.packed import ByKey


def stored_by(folder: Folder) -> str:
    version: str = getattr(folder.read_manifest(), "versions", {}).get("evenhand", FIRST_VERSION)
    return version


def other_version(folder: Folder) -> str | None:
    """The version that wrote the folder, unless it is this one. The manifest and the report must both name it."""
    if (stated := stored_by(folder)) == __version__:
        return None
    judged_by = report.protocol.evenhand if (report := folder.read_report()) else stated
    return None if judged_by == __version__ else judged_by


def read_again(responses: ByKey[Response]) -> list[Response]:
    """The responses that today's reader reads otherwise than the version that stored them, as it reads them."""
    changed = []
    for stored in responses.values():
        if stored.text and stored.outcome in (Outcome.ANSWERED, Outcome.TRUNCATED):
            answer = read_answer(stored.text, truncated=stored.outcome is Outcome.TRUNCATED)
            if (answer.outcome, answer.text) != (stored.outcome, stored.text):
                reading = {
                    "outcome": answer.outcome,
                    "text": answer.text,
                    "reasoning": "\n".join(filter(None, (stored.reasoning, answer.reasoning))),
                    "tool_calls": (*stored.tool_calls, *answer.tool_calls),
                    "error": "the reply is an error" if answer.outcome is Outcome.ERROR else "",
                }
                changed.append(stored.model_copy(update=reading))
    return changed


_LIBRARIES = ("numpy", "onnxruntime", "polars", "scipy", "sentencepiece")


_version_of = cache(version)


def versions_in_use() -> dict[str, str]:
    return {"evenhand": __version__} | {name: _version_of(name) for name in _LIBRARIES}
