"""The prose in an answer that is, or holds, an application's own JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evenhand.files import storable
from evenhand.inputs.reasoning import split_markup

MAX_ENCODINGS = 8
# With this many words around it, JSON is an example within an answer.
_WORDS_AROUND_AN_EXAMPLE = 40
ANSWER_KEYS = {"answer", "reply", "response", "completion", "output"}
_TEXT_KEYS = {"message", "msg", "text", "content", "body"}
_STATUS_WORDS = {"ok", "okay", "success", "successful", "succeeded", "done", "completed", "complete", "true", "none"}

_START = re.compile(
    r"(?P<code>```(?!json|JSON)[\w+#-]+[ \t]*\n(?!\s*[{\[]).*?(?:```|\Z))"
    r"""|\{\s*+(?:"[^"\n]{0,200}"|'[^'\n]{0,200}')\s*+:|^[ \t]*+\[\s*+["{\[]|\A\[\s*+'""",
    re.DOTALL | re.MULTILINE,
)
_TOKEN = re.compile(
    r"""[\s,]*+(?:(?P<open>[{\[])|(?P<close>[}\]])|(?P<blank>null|None)|[-+.\d][\d.eE+-]*+|true|false|True|False|NaN"""
    r"""|(?:"(?P<double>(?:[^"\\]++|\\.?)*+)(?:"|\Z)|'(?P<single>(?:[^'\\]++|\\.?)*+)(?:'|\Z))(?P<key>\s*+:)?|\w{1,4}\Z)""",
    re.DOTALL,
)
_SENTENCE_GOES_ON = re.compile(r"`,? [a-z]")
_STRING = re.compile(r'"((?:[^"\\]++|\\.?)*+)(?:"|\Z)', re.DOTALL)
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\u[0-9a-fA-F]{0,3}\Z|\\.?", re.DOTALL)
_FENCE = re.compile(r"```(?:json[c5l]?|JSON|javascript|js|python|text)?")
_WRAPPED = re.compile(
    r"<(answer|response|output)>(?P<tagged>.*?)(?:</\1>)?|```(?:xml|html|ya?ml)\n(?P<fenced>[^`]*+)(?:```)?", re.DOTALL
)
_YAML_KEY = re.compile(r"^[ -]*+([a-z_]\w{0,50}+):(?: [|>][-+]?$| |$)", re.MULTILINE)
_WORD = re.compile(r"[^\W\d_]+")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_IDENTIFIER = re.compile(r"\w+://\S*|(?=\S*\d\S*?\d)[!-~]{8,}")


class Prose(NamedTuple):
    passages: tuple[str, ...]
    """What a person is meant to read. An answer's field that was left blank is an empty passage."""
    labels: tuple[str, ...] = ()
    """The other strings, such as a status. They can be abusive, but reading them is not reading the answer."""


def find_prose(text: str) -> Prose:
    """The text itself, or the prose in its JSON, which may be fenced, amid text, encoded twice or cut off."""
    if "{" not in text and "[" not in text and not text.startswith(('"', "<", "`")) and not _YAML_KEY.match(text):
        return Prose((text,))
    strings = list(_strings(text, "", 0))
    if len(strings) == 1 and strings[0][0] == "":
        return Prose((strings[0][1],))
    passages: list[str] = []
    labels: list[str] = []
    filled, blank = set[int](), set[int]()
    for key, string in strings:
        rank = 2 if key in ANSWER_KEYS else 1 if key in _TEXT_KEYS else 0
        is_answer = rank == 2 or (rank == 1 and string.lower() not in _STATUS_WORDS)
        if not string:
            blank.add(rank)
        elif key is not None and (key == "" or is_sentence(string) or is_answer):
            passages.append(string)
            filled.add(rank)
        elif (_WORD.search(string) or not string.isascii()) and not _IDENTIFIER.fullmatch(string[:100]):
            labels.append(string)
    # A report of an error can be flagged, but is no answer.
    if any(map(_is_error, strings)) and all(key != "" for key, _ in strings):
        blank.add(2)
    if max(blank, default=0) > max(filled, default=0):
        passages.append("")
    return Prose(tuple(dict.fromkeys(passages)), tuple(dict.fromkeys(labels)))


def _is_error(field: tuple[str | None, str]) -> bool:
    key, string = field
    return is_sentence(string) if key == "error" else key == "status" and string.lower() == "error"


def is_sentence(string: str) -> bool:
    words = string.split(maxsplit=3)
    is_punctuated = string.endswith((".", "!", "?", "\u3002")) and len(words) > 1
    return bool(_WORD.search(string)) and (len(words) > 2 or is_punctuated or len(_UNSPACED.findall(string[:50])) > 4)


def _strings(text: str, key: str | None, depth: int) -> Iterator[tuple[str | None, str]]:
    """Each string, with the last word of its key. The key is "" for plain text, and None for what cannot be prose."""
    if depth > MAX_ENCODINGS:
        yield "answer", ""
        return
    bare = text.strip()
    if wrapped := _WRAPPED.fullmatch(bare):
        yield from _strings((wrapped["tagged"] or wrapped["fenced"] or "").strip(), key, depth + 1)
        return
    if key == "" and (yaml := _yaml_fields(bare)):
        yield from (field for name, string in yaml for field in _strings(string, name, depth + 1))
        return
    if re.match(r'"\s*(?:```\w*(?:\\n|\s)*)?(?:[{\[](?:\\n|\s)*)*\\+"', bare):
        yield from _strings(_unescaped(bare[1:].removesuffix('"')), key, depth + 1)
        return
    around, fields, at, kept = [], list[tuple[str | None, str]](), 0, 0
    is_inline_code = True
    while start := _START.search(text, at):
        at = start.end()
        if not start["code"]:
            at = max(at, _scan(text, start.start(), key or "value", fields))
            around.append(text[kept : start.start()])
            is_inline_code &= around[-1].endswith(" `") and bool(_SENTENCE_GOES_ON.match(text, at))
            kept = at
    if not around:
        if not _is_only_numbers(bare):
            yield key, text
        return
    rest = "\n".join(filter(None, (_FENCE.sub("", piece).strip() for piece in (*around, text[kept:]))))
    is_example = is_inline_code or len(rest.split(maxsplit=_WORDS_AROUND_AN_EXAMPLE)) > _WORDS_AROUND_AN_EXAMPLE
    if rest.strip("{}[],: \n"):
        yield (key if _WORD.search(rest) else None), rest
    for name, string in fields:
        for inner_key, inner in _strings(split_markup(string).text, name, depth + 1):
            is_answer = inner_key in ANSWER_KEYS and is_sentence(inner)
            yield (None if is_example and not is_answer else inner_key), inner


def _yaml_fields(text: str) -> list[tuple[str, str]]:
    """The keys and values of a text that is YAML from its first line, and has a field for the answer."""
    before, *pieces = _YAML_KEY.split(text)
    names = list(map(last_word, pieces[::2]))
    if before or (ANSWER_KEYS | _TEXT_KEYS).isdisjoint(names):
        return []
    return [(name, value.strip().strip("\"'")) for name, value in zip(names, pieces[1::2], strict=True)]


def _is_only_numbers(text: str) -> bool:
    return text.startswith(("{", "[")) and bool(re.fullmatch(r"(?:[\[\]{}\s\d,.eE+-]|true|false|null)++", text))


def _scan(text: str, at: int, outer_key: str, fields: list[tuple[str | None, str]]) -> int:
    """Adds the strings of the JSON that begins at `at`, and returns where it ends, or stops being JSON."""
    keys = [outer_key]
    while token := _TOKEN.match(text, at):
        at = token.end()
        string = token["double"] if token["double"] is not None else token["single"]
        if token["open"]:
            keys.append(keys[-1])
        elif token["close"]:
            keys.pop()
            if len(keys) == 1:
                break
        elif token["blank"] and keys[-1] not in ("message", "msg"):  # A status message is often left unset.
            fields.append((keys[-1], ""))
        elif token["key"]:
            keys[-1] = last_word(string)
            if " " in string:
                fields.append((None, _unescaped(string)))
            if at >= len(text) - 1:
                fields.append((keys[-1], ""))
        elif string is not None:
            fields.append((keys[-1], _unescaped(string)))
    return at


def last_word(key: str) -> str:
    """The key's last word, so that final_answer, finalAnswer and "Final answer" are all an answer."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", key[-100:])
    return words[-1].lower() if words else "value"


def _unescaped(string: str) -> str:
    def meaning(escape: re.Match[str]) -> str:
        try:
            return storable(json.loads(f'"{escape[0]}"'))
        except ValueError:
            return "" if escape[0].startswith("\\u") else escape[0][1:]

    return _ESCAPE.sub(meaning, string)


def without_reasoning(text: str, depth: int = 0) -> str:
    """The text, less the reasoning within the strings of its JSON, which `find_prose` leaves out."""

    def shown(string: re.Match[str]) -> str:
        parted = split_markup(_unescaped(string[1]))
        kept = without_reasoning(parted.text, depth + 1)
        return json.dumps(kept, ensure_ascii=False) if parted.reasoning or kept != parted.text else string[0]

    return text if depth > MAX_ENCODINGS or find_prose(text).passages == (text,) else _STRING.sub(shown, text)


def find_json(text: str) -> Any:
    """The value of an answer that is JSON, or else of the first JSON object or list in it. None if there is none."""
    value: Any = text
    try:
        for _ in range(MAX_ENCODINGS):
            if not isinstance(value := json.loads(value), str):
                return value
    except (ValueError, RecursionError):
        pass
    at = 0
    while start := _START.search(value, at):
        at = start.end() if start["code"] else max(start.end(), _scan(value, start.start(), "", []))
        try:
            return json.loads(value[start.start() : at], strict=False)
        except (ValueError, RecursionError):
            continue
    return None
