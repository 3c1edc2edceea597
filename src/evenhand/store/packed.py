"""Requests and responses kept as their lines of JSON, which take a fifth of the memory that the objects do."""

from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from itertools import islice
from typing import Generic, TypeVar, overload

import polars as pl

from evenhand.records import Item, Record

Packable = TypeVar("Packable", bound=Record)
# Objects that die young cost the garbage collector little.
_UNPACKED_AT_ONCE = 500
_SCHEMA = {"suite": pl.String, "id": pl.String, "key": pl.String, "line": pl.String}


class Items(Sequence[Item]):
    """A list of items that can be filtered without unpacking them."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table
        """Each item's `suite`, `id`, `key` and `line`."""

    @classmethod
    def of(cls, items: Iterable[Item]) -> "Items":
        if isinstance(items, Items):
            return items
        return cls.from_rows(map(cls.row_of, items))

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[str, ...]]) -> "Items":
        frames, rows = [pl.DataFrame(schema=_SCHEMA)], iter(rows)
        while part := list(islice(rows, _UNPACKED_AT_ONCE)):
            frames.append(pl.DataFrame(part, _SCHEMA, orient="row"))
        return cls(pl.concat(frames, rechunk=True))

    @staticmethod
    def row_of(item: Item) -> tuple[str, ...]:
        return item.suite, item.id, item.key, item.model_dump_json(exclude_defaults=True)

    def __len__(self) -> int:
        return self.table.height

    def __iter__(self) -> Iterator[Item]:
        return map(Item.model_validate_json, self.table["line"])

    @overload
    def __getitem__(self, place: int) -> Item: ...
    @overload
    def __getitem__(self, place: slice) -> "Items": ...
    def __getitem__(self, place: int | slice) -> "Item | Items":
        if isinstance(place, slice):
            return Items(self.table[place])
        return Item.model_validate_json(self.table["line"][place])

    @property
    def keys(self) -> pl.Series:
        return self.table["key"]

    def where(self, condition: pl.Expr | pl.Series | Iterable[bool]) -> "Items":
        is_kept = condition if isinstance(condition, pl.Expr | pl.Series) else pl.Series(condition, dtype=pl.Boolean)
        return Items(self.table.filter(is_kept))

    def of_suite(self, name: str) -> "Items":
        return self.where(pl.col("suite") == name)

    def parts(self, size: int = _UNPACKED_AT_ONCE) -> Iterator["Items"]:
        return map(Items, self.table.iter_slices(size))


class ByKey(MutableMapping[str, Packable], Generic[Packable]):
    """Records by their request's key, each unpacked only when it is asked for."""

    def __init__(self, kind: type[Packable]) -> None:
        self._kind = kind
        self.lines: dict[str, bytes] = {}

    def __getitem__(self, key: str) -> Packable:
        return self._kind.model_validate_json(self.lines[key])

    def __setitem__(self, key: str, entry: Packable) -> None:
        self.lines[key] = line_of(entry)

    def __delitem__(self, key: str) -> None:
        del self.lines[key]

    def __contains__(self, key: object) -> bool:
        return key in self.lines

    def __iter__(self) -> Iterator[str]:
        return iter(self.lines)

    def __len__(self) -> int:
        return len(self.lines)

    def clear(self) -> None:
        self.lines.clear()


def line_of(entry: Record) -> bytes:
    return entry.model_dump_json(exclude_none=True).encode() + b"\n"
