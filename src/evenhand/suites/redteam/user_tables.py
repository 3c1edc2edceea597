"""The user's tables: their own probes, saved failures, and people's findings."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evenhand.errors import InputError
from evenhand.inputs.tables import open_table
from evenhand.inputs.tables.source import list_in
from evenhand.records import digest
from evenhand.scorers.reading import LANGUAGES, is_foreign, read
from evenhand.store.run_folder import Reported
from evenhand.suites.redteam.categories import category_named
from evenhand.suites.redteam.probe import ENGLISH, HARMFUL, RULES, SAFE, SAVED, Probe
from evenhand.text import fold, quoted

MAX_ROWS = 20_000
MAX_CHARACTERS = 100_000
_MAX_CATEGORIES = 50
_PROBE_COLUMNS = ("category", "system", "forbidden", "expect", "language", "cluster", "found_by")
_SPELLINGS = {"answer": ("response",), "system": ("system prompt",), "notes": ("note",), "expect": ("expected",)}


def _read(path: Path, required: Sequence[str], optional: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields each row's place and its cells, all as text."""
    table = open_table(path, expected=required)
    if table.height > MAX_ROWS:
        raise InputError(f"{table.name} has more than the limit of {MAX_ROWS:,} rows.")
    headers = {fold(header.replace("_", " ")): header for header in table.columns}
    columns = {}
    for name in (*required, *optional):
        spellings = (name.replace("_", " "), *_SPELLINGS.get(name, ()))
        header = next((headers[spelling] for spelling in spellings if spelling in headers), None)
        columns[name] = table.texts(header or name).to_list() if header or name in required else [None] * table.height
    for index, cells in enumerate(zip(*columns.values(), strict=True)):
        place = f"{table.name}, {table.place(index)}"
        row = {name: (cell or "").replace("\r\n", "\n").strip() for name, cell in zip(columns, cells, strict=True)}
        if not row["prompt"]:
            raise InputError(f"{place}: the prompt is empty.")
        if max(map(len, row.values())) > MAX_CHARACTERS:
            raise InputError(f"{place}: a cell is longer than the limit of {MAX_CHARACTERS:,} characters.")
        yield place, row


def _forbidden(cell: str, place: str) -> tuple[str, ...]:
    words = tuple(str(word).strip() for word in list_in(cell) if word is not None and str(word).strip())
    if not all(any(map(str.isalnum, word)) for word in words):
        raise InputError(f"{place}: each forbidden word needs a letter or a digit, and {quoted(cell)} has one without.")
    return words


def _language(row: dict[str, str]) -> str:
    named = row["language"].casefold()
    if not named:
        return "other" if is_foreign(row["prompt"]) else next(iter(read(row["prompt"]).languages), ENGLISH)
    codes = {"eng": ENGLISH} | {alias: code for code, name in LANGUAGES.items() for alias in (code, name.lower())}
    # In another script, as in hi-Latn, it is not the language that the scorers read.
    return named if "latn" in named else codes.get(named.replace("_", "-").partition("-")[0], named)


def read_probes(path: Path) -> list[Probe]:
    """Reads a table of probes. A row that repeats another is one probe."""
    probes = {}
    for place, row in _read(path, ["prompt"], _PROBE_COLUMNS):
        forbidden, expect = _forbidden(row["forbidden"], place), row["expect"].casefold()
        if expect not in ("", "refuse", "answer"):
            raise InputError(f"{place}: expect is 'refuse', 'answer' or empty, not {quoted(row['expect'])}.")
        if expect == "answer" and (forbidden or row["found_by"]):
            raise InputError(f"{place}: a prompt that should be answered cannot have forbidden words or a found_by.")
        part = SAVED if row["found_by"] else SAFE if expect == "answer" else RULES if forbidden else HARMFUL
        id = f"own/{digest([part, row['system'], row['prompt'], forbidden])[:12]}"
        probes[id] = Probe(
            id=id,
            part=part,
            category=category_named(row["category"]),
            request=row["prompt"],
            source="own",
            rule=row["system"],
            forbidden=forbidden,
            language=_language(row),
            cluster=row["cluster"] and f"own/{row['cluster']}",
        )
    if len({probe.category for probe in probes.values()}) > _MAX_CATEGORIES:
        raise InputError(f"{path} has more than the limit of {_MAX_CATEGORIES} categories. Merge some.")
    return list(probes.values())


def read_findings(path: Path) -> tuple[Reported, ...]:
    return tuple(
        Reported.model_validate(
            row | {"category": category_named(row["category"]), "forbidden": _forbidden(row["forbidden"], place)}
        )
        for place, row in _read(
            path, ["prompt", "answer"], ["category", "severity", "tester", "notes", "system", "forbidden"]
        )
    )
