"""Times as logs spell them, as seconds since 1970. One that could mean two things is refused."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser

from evenhand.errors import InputError
from evenhand.text import quoted

Order = Literal["day_first", "month_first"]

_HOURS = {"UTC": 0, "UT": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_HOURS |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9}
_HOURS |= {"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_NUMBER = re.compile(r"\d+(?:\.\d*)?(?:[eE]\+?\d+)?")
_SHORT_DATE = re.compile(r"(?<![\d:.-])(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_OFFSET = re.compile(r"(?:UTC|GMT) ?(?=[+-]\d)|\s*\([^)]*\)$|(?<=[+-]\d{4}) [A-Z]+$", re.IGNORECASE)
_NAMED_ZONE = re.compile(r"[ \[]+([A-Z][A-Za-z]+/[A-Za-z_/-]+)\]?$")
_APACHE = re.compile(r"(?<=/\d{4}):")
_DEFAULTS = (datetime(1904, 1, 1), datetime(1908, 3, 3))
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1990, 2200))
_LONGEST = 100
_SECONDS_OUT_OF_ORDER = 300


def zone_named(name: str) -> tzinfo:
    known = {zone.lower(): zone for zone in available_timezones()}
    if name.strip().lower() in known:
        return ZoneInfo(known[name.strip().lower()])
    try:
        return datetime.strptime(re.sub(r"(?i)^(utc|gmt)", "", name.strip()), "%z").tzinfo or UTC
    except ValueError:
        raise InputError(f"{quoted(name)} is not a time zone. Write one such as UTC, Europe/Paris or +05:30.") from None


def spell_time(seconds: float, form: str = "%Y-%m-%d %H:%M UTC") -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(form)


def iso_time(seconds: float) -> str:
    return spell_time(seconds, "%Y-%m-%dT%H:%M:%SZ")


@dataclass
class TimeReader:
    """Reads a log's times. It learns from them, so a monitor stores all its fields but the zone."""

    zone: tzinfo | None = None
    order: Order | None = None
    has_zoned: bool = False
    has_bare: bool = False
    repeated_hours: int = 0
    """Times that came twice on their day, when the clocks went back."""
    last: float = 0.0

    def learn_order(self, values: Iterable[object]) -> None:
        """Learns whether the day or the month comes first. One date such as 25/03 settles them all."""
        if self.order:
            return
        for value in values:
            found = isinstance(value, str) and _SHORT_DATE.search(value[:_LONGEST])
            if found and len(found[4]) == 4 and max(int(found[1]), int(found[3])) > 12:
                self.order = "day_first" if int(found[1]) > 12 else "month_first"
                return

    def read(self, value: object) -> float:
        """Seconds since 1970. Raises ValueError for what is no time, and InputError for one that is ambiguous."""
        if isinstance(value, datetime):
            seconds = self._placed(value)
        elif isinstance(value, date):
            seconds = self._placed(datetime(value.year, value.month, value.day))
        elif not isinstance(value, str | int | float) or len(text := str(value).strip(" \t[]")) > _LONGEST:
            raise ValueError
        elif _NUMBER.fullmatch(text) and not (len(text) in (8, 14) and text.startswith("20") and text.isdigit()):
            # Seconds, or their thousandths, millionths or billionths.
            in_each_unit = (float(text) / 10**power for power in (0, 3, 6, 9))
            seconds = next((scaled for scaled in in_each_unit if scaled < _LATEST), 0.0)
        else:
            seconds = self._placed(self._parsed(str(value).strip()))
        if not _EARLIEST <= seconds < _LATEST:
            raise ValueError
        self.last = seconds
        return seconds

    def _parsed(self, text: str) -> datetime:
        try:
            return datetime.fromisoformat(f"{text[:8]}T{text[8:]}" if text.isdigit() and text[8:] else text)
        except ValueError:
            pass
        named = _NAMED_ZONE.search(text)
        # dateutil reads GMT+1 as an hour behind.
        plain = _APACHE.sub(" ", _OFFSET.sub("", text[: named.start() if named else None].strip("[]")))
        plain = _SHORT_DATE.sub(self._year_first, plain, count=1)
        try:
            first, second = (parser.parse(plain, default=day, tzinfos=_offset_of) for day in _DEFAULTS)
        except (OverflowError, parser.ParserError):
            raise ValueError from None
        if first != second:
            raise ValueError  # part of the date is missing
        return first.replace(tzinfo=_known_zone(named[1])) if named and not first.tzinfo else first

    def _year_first(self, found: re.Match[str]) -> str:
        """Rewrites a short date. dateutil's `dayfirst` would misread 2026/03/04, and swap what does not fit."""
        first, second = int(found[1]), int(found[3])
        order = self.order or ("day_first" if found[2] == "." or first == second else None)
        if order is None:
            raise InputError(
                f"The date {quoted(found[0])} is ambiguous: the day or the month may come first. "
                "Say which with --dates day-first or --dates month-first."
            )
        day, month = (first, second) if order == "day_first" else (second, first)
        if month > 12 >= day:
            raise InputError(f"The date {quoted(found[0])} is not {order.replace('_', '-')}, as the others are read.")
        return f"{int(found[4]) % 100 + 2000 if len(found[4]) == 2 else found[4]}-{month:02}-{day:02}"

    def _placed(self, moment: datetime) -> float:
        self.has_zoned, self.has_bare = self.has_zoned or bool(moment.tzinfo), self.has_bare or not moment.tzinfo
        if self.has_zoned and self.has_bare and self.zone is None:
            raise InputError(
                "Some times name a zone and others do not, so the others are ambiguous. "
                "Say which zone they are in, such as --timezone UTC or --timezone Europe/Paris."
            )
        if moment.tzinfo or self.zone is None:
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        early, late = (moment.replace(tzinfo=self.zone, fold=fold).timestamp() for fold in (0, 1))
        self.repeated_hours += early < late
        return late if early < late and early < self.last - _SECONDS_OUT_OF_ORDER else early


def _known_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, OSError):
        raise ValueError from None


def _offset_of(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in _HOURS:
        raise InputError(
            f"The time zone {quoted(name)} is ambiguous, or unknown. Log an offset such as +01:00 in its place."
        )
    return _HOURS[name] * 3600
