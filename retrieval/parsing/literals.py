"""Finds the numbers, dates and times of day in a question."""

import calendar
import datetime
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

# Not `calendar.month_name`, which follows the locale.
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = _MONTH_NAMES.split()
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_TENS = "thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = (
    {word: number for number, word in enumerate(_SMALL.split())}
    | {word: 30 + 10 * place for place, word in enumerate(_TENS.split())}
    | {"once": 1, "twice": 2, "a dozen": 12, "a hundred": 100, "a thousand": 1000, "a million": 10**6}
)
_SCALES = {
    "hundred": 1e2,
    "k": 1e3,
    "thousand": 1e3,
    "grand": 1e3,
    "m": 1e6,
    "million": 1e6,
    "bn": 1e9,
    "billion": 1e9,
}
_QUARTERS = ["first", "second", "third", "fourth"]
_PARTS = {
    "MONTH": rf"(?P<month>{'|'.join(_MONTHS)}|(?:{'|'.join(name[:3] for name in _MONTHS)}|sept)\b\.?)",
    "DAY": r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?",
    "YEAR": r"(?P<year>[12]\d{3})",
    "WORD": "|".join(sorted(_NUMBER_WORDS, key=len, reverse=True)),
    "UNIT": r"(?P<unit>day|week|month|quarter|year)",
}
_RANGE_WORD = re.compile(r"\s*(and|to|until|till|through|or|-|\u2013)\s*(the\s+)?", re.IGNORECASE)


class Days(NamedTuple):
    """A run of days, with both ends in it."""

    first: datetime.date
    last: datetime.date


@dataclass(frozen=True)
class Literal:
    """Characters `start` to `end` of a question, and each thing that they may mean."""

    start: int = 0
    end: int = 0
    number: float | None = None
    days: Days | None = None
    # For 04/08/2017, whose `days` puts the day first.
    month_first: Days | None = None
    # A month of any year, and a day of it or 0.
    month_day: tuple[int, int] | None = None
    time: datetime.time | None = None


def find_literals(question: str, today: datetime.date) -> list[Literal]:
    """In the order of the text. Where two overlap, the earlier rule wins."""
    found: list[Literal] = []
    for pattern, read in _RULES:
        for match in pattern.finditer(question):
            if any(match.start() < other.end and other.start < match.end() for other in found):
                continue
            try:
                found.append(replace(read(match, today), start=match.start(), end=match.end()))
            except (ValueError, OverflowError):
                continue
    return list(_with_shared_ends(question, sorted(found, key=lambda literal: literal.start)))


def _with_shared_ends(question: str, literals: list[Literal]) -> Iterator[Literal]:
    """In "1 to 15 March 2021" and "March to June 2021", the first end takes what it lacks from the second."""
    for literal, after in zip(literals, [*literals[1:], None], strict=False):
        if after and after.days and _RANGE_WORD.fullmatch(question, literal.end, after.start):
            first, last = after.days
            if literal.month_day:
                year = first.year - (literal.month_day[0] > first.month)
                literal = replace(literal, days=_days(year, *literal.month_day), month_day=None)
            elif first == last and literal.number in range(1, first.day):
                literal = replace(literal, days=_days(first.year, first.month, int(literal.number or 0)))
        yield literal


def _days(year: int, month: int = 0, day: int = 0, months: int = 1) -> Days:
    if day:
        return Days(
            *[
                datetime.date(
                    year,
                    month,
                    min(day, 28) if (month, day) == (2, 29) and not calendar.isleap(year) else day,
                )
            ]
            * 2
        )
    first = datetime.date(year, month or 1, 1)
    return Days(first, first + relativedelta(months=months if month else 12, days=-1))


def _calendar(match: re.Match[str], _today: datetime.date) -> Literal:
    parts = match.groupdict()
    name, day = parts["month"].lower(), int(parts.get("day") or 0)
    month = int(name) if name.isdigit() else [each[:3] for each in _MONTHS].index(name[:3]) + 1
    # Refuses 31 April.
    datetime.date(int(parts.get("year") or 2000), month, day or 1)
    if parts.get("year"):
        return Literal(days=_days(int(parts["year"]), month, day))
    return Literal(month_day=(month, day))


def _numeric_date(match: re.Match[str], today: datetime.date) -> Literal:
    first, second, year = int(match[1]), int(match[3]), int(match[4])
    if year < 100:
        year += 2000 if year <= today.year % 100 + 20 else 1900
    if not first or not second:
        raise ValueError
    if second > 12:
        return Literal(days=_days(year, first, second))
    other = _days(year, first, second) if second != first <= 12 else None
    return Literal(days=_days(year, second, first), month_first=other)


def _quarter(match: re.Match[str], _today: datetime.date) -> Literal:
    place = int(match[1]) - 1 if match[1] else _QUARTERS.index(match[2].lower())
    return Literal(days=_days(int(match["year"]), 3 * place + 1, months=3))


def _decade(match: re.Match[str], _today: datetime.date) -> Literal:
    return Literal(days=_days(int(match[1]), 1, months=120))


def _recent(match: re.Match[str], today: datetime.date) -> Literal:
    count = match["count"] or "1"
    size = _length(match["unit"], int(count) if count.isdigit() else _NUMBER_WORDS[count.lower()])
    return Literal(
        days=Days(today, today + size) if match[1].lower() == "next" else Days(today - size, today)
    )


def _relative(match: re.Match[str], today: datetime.date) -> Literal:
    unit = match["unit"].lower()
    starts = {
        "day": today,
        "week": today - datetime.timedelta(today.weekday()),
        "month": today.replace(day=1),
        "quarter": today.replace(month=(today.month - 1) // 3 * 3 + 1, day=1),
        "year": today.replace(month=1, day=1),
    }
    first = starts[unit] + _length(unit, {"last": -1, "this": 0, "next": 1}[match[1].lower()])
    return Literal(days=Days(first, first + _length(unit, 1) - datetime.timedelta(1)))


def _length(unit: str, count: int) -> relativedelta:
    days, months = {"d": (1, 0), "w": (7, 0), "m": (0, 1), "q": (0, 3), "y": (0, 12)}[unit[0].lower()]
    return relativedelta(days=days * count, months=months * count)


def _near_day(match: re.Match[str], today: datetime.date) -> Literal:
    day = today + datetime.timedelta(["yesterday", "today", "tomorrow"].index(match[0].lower()) - 1)
    return Literal(days=Days(day, day))


def _clock(match: re.Match[str], _today: datetime.date) -> Literal:
    parts = match.groupdict()
    hour = int(parts["hour"])
    if half := parts.get("half"):
        hour = hour % 12 + 12 * (half.lower() == "p")
    return Literal(time=datetime.time(hour, int(parts["minute"] or 0), int(parts["second"] or 0)))


def _named_time(match: re.Match[str], _today: datetime.date) -> Literal:
    return Literal(time=datetime.time(0 if match[0].lower() == "midnight" else 12))


def _number(match: re.Match[str], _today: datetime.date) -> Literal:
    digits, scale = match["digits"].lower(), (match["scale"] or "").lower()
    number = _NUMBER_WORDS[digits] if digits in _NUMBER_WORDS else float(digits.replace(",", ""))
    number = (number + _NUMBER_WORDS.get((match.groupdict().get("units") or "").lower(), 0)) * _SCALES.get(
        scale, 1
    )
    if not abs(number) < 2**63:
        raise ValueError
    number = round(-number if match[0][0] in "-\u2212" else number, 9)
    is_year = re.fullmatch(r"[12]\d{3}", match[0])
    exact = int(digits) if digits.isdigit() and match[0] == digits else int(number)
    return Literal(
        number=exact if number == int(number) else number, days=_days(int(number)) if is_year else None
    )


def _rule(pattern: str, before: str = r"(?<![\w/])", after: str = r"(?![\w/]|[-.:]\d)") -> re.Pattern[str]:
    return re.compile(
        before + re.sub("|".join(_PARTS), lambda part: _PARTS[part[0]], f"(?:{pattern})") + after, re.I
    )


_RULES: list[tuple[re.Pattern[str], Callable[[re.Match[str], datetime.date], Literal]]] = [
    (_rule(r"YEAR([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)"), _calendar),
    (_rule(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)", r"(?<![\w/.-])"), _numeric_date),
    (_rule(r"DAY(?: of |[ -])?MONTH,?[ -]YEAR"), _calendar),
    (_rule(r"MONTH (?:the )?DAY,? YEAR"), _calendar),
    (_rule(r"MONTH,? (?:of )?YEAR"), _calendar),
    (_rule(r"YEAR-(?P<month>[01]\d)"), _calendar),
    (_rule(r"(?P<month>[01]?\d)/YEAR"), _calendar),
    (_rule(rf"(?:q([1-4])|({'|'.join(_QUARTERS)}) quarter) (?:of )?YEAR"), _quarter),
    (_rule(r"DAY (?:of )?MONTH"), _calendar),
    (_rule(r"MONTH (?:the )?DAY"), _calendar),
    # Alone, "may" and "mar" are other words.
    (_rule(r"(?!(?-i:may|mar)\b|^may)MONTH"), _calendar),
    (_rule(r"([12]\d\d0)'?s"), _decade),
    (_rule(r"(last|past|next) (?P<count>\d{1,4}|WORD) UNITs"), _recent),
    (_rule(r"(past|(?<=the )last) (?P<count>)UNIT"), _recent),
    (_rule(r"(last|this|next) UNIT"), _relative),
    (_rule(r"yesterday|today|tomorrow"), _near_day),
    (
        _rule(r"(?P<hour>[01]?\d)(?:[:.](?P<minute>\d\d)(?::(?P<second>\d\d))?)? ?(?P<half>[ap])\.?m\b"),
        _clock,
    ),
    (_rule(r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?"), _clock),
    (_rule(r"noon|midday|midnight"), _named_time),
    (
        _rule(
            # A small "m" after digits is metres, unless they are money.
            r"(?:(?<!\S)[-\u2212])?(?P<money>[$€£¥] ?)?"
            r"(?P<digits>(?:\d{1,3}(?:,\d{3})+|\d{1,30})(?:\.\d+)?|\.\d+)"
            r"(?: ?(?P<scale>k|bn|hundred|thousand|grand|[mb]illion|(?(money)m|(?-i:M)))\b)?",
            r"(?<![\w.])(?<![^\W\d]-)(?<!\d/)",
            r"(?!\d|[./]\d|[^\W\d]+\d)",
        ),
        _number,
    ),
    (
        _rule(r"(?P<digits>WORD)(?:(?<=ty)[ -](?P<units>WORD))?(?: (?P<scale>hundred|thousand|[mb]illion))?"),
        _number,
    ),
]
