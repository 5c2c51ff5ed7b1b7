"""Infers what a column of values means, such as dates written as text, and parses values by it."""

import datetime
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any

# The share of a column's distinct values that may be slips, and not stop it from having a kind.
MAX_UNPARSED_SHARE = 0.05
# The format of 1961-08-04, its prefixes 1961-08 and 1961, 14:30, and 1961-08-04T14:30:00+01:00.
ISO = "iso"


class Kind(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    YEAR = "year"
    DATE = "date"
    TIME = "time"
    DATETIME = "datetime"
    DURATION = "duration"
    BOOLEAN = "boolean"
    LIST = "list"
    POINT = "point"
    OTHER = "other"


# Cypher's name for each of the driver's classes, and its kind.
_STORED = {
    "str": ("STRING", Kind.TEXT),
    "int": ("INTEGER", Kind.NUMBER),
    "float": ("FLOAT", Kind.NUMBER),
    "bool": ("BOOLEAN", Kind.BOOLEAN),
    "list": ("LIST", Kind.LIST),
    "Date": ("DATE", Kind.DATE),
    "Time": ("TIME", Kind.TIME),
    "DateTime": ("DATETIME", Kind.DATETIME),
    "Duration": ("DURATION", Kind.DURATION),
    "CartesianPoint": ("POINT", Kind.POINT),
    "WGS84Point": ("POINT", Kind.POINT),
}
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?")
_MISSING = frozenset(
    ("", "-", "--", "?", "na", "n/a", "nan", "null", "none", "unknown", "\\n", *_SPREADSHEET_ERRORS)
)
_BOOLEANS = {"true/false": {"true": True, "false": False}, "yes/no": {"yes": True, "no": False}}
# Each number format's thousands separators and decimal mark.
_NUMBERS = {
    "1234.5": ("", "."),
    "1,234.5": (",", "."),
    "1.234,5": (".", ","),
    "1 234,5": (" \xa0\u202f", ","),
    "1 234.5": (" \xa0\u202f'\u2019", "."),
}
_UNITS = re.compile(r"-?([$€£¥] ?)?.*?(\s?[$€£¥%])?", re.DOTALL)
# Digits that are an identifier: a number has no leading zero, and a longer one overflows Neo4j's integers.
_CODE = re.compile(r"0[0-9]+|[0-9]{19,}")
_ISO_DATE = re.compile(r"([0-9]{4})(?:-([0-9]{2})(?:-([0-9]{2}))?)?")
_ISO_TIME = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?(Z|[+-][0-9]{2}(:?[0-9]{2})?)?"
# Day-first stands before month-first, and so is the reading of a column that fits both.
_DAYS = [
    *(f"{order}{year}" for year in ("%Y", "%y") for order in ("%d/%m/", "%m/%d/", "%d-%b-")),
    *("%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    *(day.replace("%b", month) for month in ("%b", "%B") for day in ("%d %b %Y", "%b %d, %Y", "%b %d %Y")),
]
_MONTHS = ["%b %Y", "%B %Y", "%m/%Y"]
_CLOCKS = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p"]
_YEAR_WORDS = re.compile(
    r"(?<![a-z])(years?|yr|date|born|birth|died|death|from|to|since|until|start(ed)?|end(ed)?|founded|built"
    r"|released?|published)(?![a-z])"
)


@dataclass(frozen=True)
class ValueKind:
    """What a column's values mean, and how those that are text are written."""

    kind: Kind
    # `ISO`, a `strptime` format, a sample number such as "$1,234.5", "true/false" or "yes/no".
    # None if no text needs parsing.
    format: str | None = None
    # A format that fits the column as well as `format` does, and reads it differently.
    alternative: str | None = None
    # The kind of a list's items.
    items: "ValueKind | None" = None

    @property
    def ambiguous(self) -> bool:
        return self.alternative is not None

    @property
    def day_first(self) -> bool | None:
        """None unless the format starts with the day and the month as numbers."""
        order = re.match(r"%([dm]).%[dm]", self.format or "")
        return order[1] == "d" if order else None

    def parse(self, value: Any) -> Any:
        """A stored value as a Python one that compares as what it means, or None if it does not fit.

        A year is an int. A date without its day or month is the first day of its period.
        """
        if value is None:
            return None
        if self.items:
            return [self.items.parse(item) for item in (value if isinstance(value, list) else [value])]
        if self.format and (isinstance(value, str) or _kind(value) != self.kind):
            return _attempt(_parser(self.kind, self.format), str(value).strip())
        if self.kind == Kind.TEXT:
            return str(value)
        return value.to_native() if hasattr(value, "to_native") else value


def stored_type(value: Any) -> str:
    """Cypher's name for the type of a value from the driver, such as INTEGER or LIST<STRING>."""
    name = _STORED.get(type(value).__name__, (type(value).__name__.upper(),))[0]
    if isinstance(value, list) and value:
        return f"LIST<{stored_type(value[0])}>"
    if hasattr(value, "tzinfo"):
        return f"{'LOCAL' if value.tzinfo is None else 'ZONED'} {name}"
    return name


def is_missing(value: Any) -> bool:
    """Whether a value only stands for the lack of one, like "" or "N/A"."""
    return value is None or (isinstance(value, str) and value.strip().lower() in _MISSING)


def infer_kind(values: Sequence[Any], name: str = "", max_unparsed: float = MAX_UNPARSED_SHARE) -> ValueKind:
    """The kind of a column, from its distinct `values`. Its `name` only helps to tell years from numbers."""
    values = [value for value in values if not is_missing(value)]
    kinds = set(map(_kind, values))
    if Kind.LIST in kinds:
        items = [item for value in values for item in (value if isinstance(value, list) else [value])]
        return ValueKind(Kind.LIST, items=infer_kind(items, name, max_unparsed))
    if len(kinds) == 1 and Kind.TEXT not in kinds:
        found = ValueKind(kinds.pop())
    else:
        found = _infer_format([str(value).strip() for value in values], max_unparsed)
    if found.kind == Kind.NUMBER and found.format in (None, "1234.5"):
        numbers = [number for number in map(found.parse, values) if number is not None]
        if _are_years(numbers, name):
            return ValueKind(Kind.YEAR, found.format)
    return found


def _kind(value: Any) -> Kind:
    return _STORED.get(type(value).__name__, ("", Kind.OTHER))[1]


def _are_years(numbers: Sequence[float], name: str) -> bool:
    is_named = _YEAR_WORDS.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    first, last = (1000, 2200) if is_named else (1800, 2100)
    enough = is_named or len(set(numbers)) > 2
    return bool(enough) and all(isinstance(number, int) and first <= number <= last for number in numbers)


def _infer_format(texts: Sequence[str], max_unparsed: float) -> ValueKind:
    """The format that parses the most texts. Of equal ones, the first."""
    best, best_values = ValueKind(Kind.TEXT), None
    if not texts or any(map(_CODE.fullmatch, texts)):
        return best
    allowed = int(len(texts) * max_unparsed)
    for kind, format in _candidates(texts[0]):
        if best_values is not None and kind != best.kind and not allowed:
            break
        values = _parse_all(_parser(kind, format), texts, allowed)
        if values is None:
            continue
        if best_values is None or values.count(None) < allowed:
            best, best_values, allowed = ValueKind(kind, format), values, values.count(None)
        elif kind == best.kind and values != best_values and not best.ambiguous:
            best = ValueKind(kind, best.format, format)
    return best


def _candidates(first: str) -> Iterator[tuple[Kind, str]]:
    yield from ((Kind.BOOLEAN, format) for format in _BOOLEANS)
    prefix, suffix = _units(first)
    yield from ((Kind.NUMBER, f"{prefix}{format}{suffix}") for format in _NUMBERS)
    yield from ((Kind.DATE, format) for format in (ISO, *_DAYS, *_MONTHS))
    yield from ((Kind.TIME, format) for format in (ISO, *_CLOCKS))
    yield Kind.DATETIME, ISO
    yield from ((Kind.DATETIME, f"{day} {clock}") for day in _DAYS for clock in _CLOCKS)


def _units(number: str) -> tuple[str, str]:
    """The currency or percent sign before and after a number."""
    match = _UNITS.fullmatch(number)
    assert match
    return match[1] or "", match[2] or ""


def _parse_all(parser: Callable[[str], Any], texts: Sequence[str], allowed: int) -> list[Any] | None:
    """None as soon as more than `allowed` texts do not parse."""
    values = []
    for text in texts:
        values.append(_attempt(parser, text))
        allowed -= values[-1] is None
        if allowed < 0:
            return None
    return values


def _attempt(parser: Callable[[str], Any], text: str) -> Any:
    try:
        return parser(text)
    except ValueError:
        return None


@cache
def _parser(kind: Kind, format: str) -> Callable[[str], Any]:
    """A function that returns None or raises `ValueError` for text that is not in `format`."""
    if kind == Kind.BOOLEAN:
        return lambda text: _BOOLEANS[format].get(text.lower())
    if kind in (Kind.NUMBER, Kind.YEAR):
        return _number_parser(format)
    if format == ISO:
        return {Kind.DATE: _iso_date, Kind.TIME: _iso_time, Kind.DATETIME: _iso_datetime}[kind]

    # It rules out most text many times faster than `strptime` does.
    shape = re.compile(re.sub("%[dmYyHIMS]", "[0-9]+", re.sub("%[bBp]", "[a-zA-Z]+", re.escape(format))))

    def parse(text: str) -> datetime.date | datetime.time | None:
        if not shape.fullmatch(text):
            return None
        moment = datetime.datetime.strptime(text, format)
        return moment.date() if kind == Kind.DATE else moment.time() if kind == Kind.TIME else moment

    return parse


def number_marks(format: str) -> tuple[list[str], str]:
    """The signs and separators that a number format puts among the digits, and its decimal mark."""
    prefix, suffix = _units(format)
    separators, mark = _NUMBERS[format.removeprefix(prefix).removesuffix(suffix)]
    return [*filter(None, (prefix, suffix)), *separators], mark


def _number_parser(format: str) -> Callable[[str], float | None]:
    prefix, suffix = _units(format)
    separators, mark = _NUMBERS[format.removeprefix(prefix).removesuffix(suffix)]
    grouped = f"[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+|" if separators else ""
    pattern = re.compile(
        rf"([-+\u2212]?){re.escape(prefix)}(?=[{mark}]?[0-9])({grouped}0|[1-9][0-9]*|)"
        rf"((?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?){re.escape(suffix)}"
    )
    ungroup = str.maketrans("", "", separators)

    def parse(text: str) -> float | None:
        match = pattern.fullmatch(text)
        # With a plus sign, many digits are a telephone number.
        if not match or (match[1] == "+" and len(match[2]) > 6):
            return None
        whole = match[2].translate(ungroup)
        size = float(whole + match[3].replace(mark, ".")) if match[3] else int(whole)
        if size >= (math.inf if match[3] else 2**63):
            return None
        return size if match[1] in "+" else -size

    return parse


def _iso_date(text: str) -> datetime.date | None:
    match = _ISO_DATE.fullmatch(text)
    return datetime.date(*map(int, match.groups("1"))) if match else None


def _iso_time(text: str) -> datetime.time | None:
    return datetime.time.fromisoformat(text) if re.fullmatch(_ISO_TIME, text) else None


def _iso_datetime(text: str) -> datetime.datetime | None:
    fits = re.fullmatch(rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]{_ISO_TIME})?", text)
    return datetime.datetime.fromisoformat(text) if fits else None
