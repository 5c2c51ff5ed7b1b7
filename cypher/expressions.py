"""Cypher for names and values, and for comparing what is stored as what it means. It needs no plugin."""

import datetime
import re
from typing import Any

from cypher.kinds import ISO, Kind, ValueKind, number_marks

_ESCAPED = re.compile(r"[\\'\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ESCAPES = {"\\": "\\\\", "'": "\\'"}
_MONTHS = "janfebmaraprmayjunjulaugsepoctnovdec"
_ISO_FORMATS = {Kind.DATE: "%Y-%m-%d", Kind.TIME: "%H:%M:%S", Kind.DATETIME: "%Y-%m-%d %H:%M:%S"}


def identifier(name: str) -> str:
    """A label, a relationship type or a property key."""
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        return name
    # Neo4j reads \u0060 as a backtick, even between backticks.
    return "`" + name.replace("\\", "\\u005C").replace("`", "``") + "`"


def literal(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str):
        return (
            "'" + _ESCAPED.sub(lambda found: _ESCAPES.get(found[0], f"\\u{ord(found[0]):04x}"), value) + "'"
        )
    return repr(value).replace("e+", "e")


def is_true(stored: str, kind: ValueKind) -> str:
    return (
        f"toLower(trim(toString({stored}))) IN ['true', 'yes', 'y', '1']"
        if kind.format
        else f"{stored} = true"
    )


def sort_key(stored: str, kind: ValueKind) -> str:
    """An expression that orders values of this kind truly. It is null for one that does not fit."""
    if kind.format is None:
        return stored
    if kind.kind in (Kind.NUMBER, Kind.YEAR):
        return _number(stored, kind.format)
    if kind.kind == Kind.TIME:
        return seconds_of_day(stored, kind)
    if kind.kind == Kind.DATETIME and kind.format != ISO:
        return f"{day_key(stored, kind)} * 100000 + {seconds_of_day(stored, kind)}"
    return day_key(stored, kind)


def day_key(stored: str, kind: ValueKind) -> str:
    """An expression to compare with `day_bound`."""
    if kind.format is None:
        return f"date({stored})" if kind.kind == Kind.DATETIME else stored
    if kind.kind == Kind.YEAR:
        return _number(stored, kind.format)
    if kind.format == ISO:
        return f"CASE WHEN {stored} =~ '[0-9]{{4}}.*' THEN {stored} END"
    parts = _parts(stored, kind)
    return f"({parts['Y']} * 10000 + {parts['m']} * 100 + {parts.get('d', 1)})"


def day_bound(day: datetime.date, kind: ValueKind) -> str:
    """The least `day_key` of a value on this day."""
    if kind.kind == Kind.YEAR:
        return str(day.year)
    if kind.format == ISO:
        # 1961 and 1961-08 stand for their first days, and sort before them.
        return literal(re.sub(r"(-01)+$", "", day.isoformat()))
    return day.strftime("%Y%m%d").lstrip("0") if kind.format else f"date('{day.isoformat()}')"


def day_spellings(day: datetime.date, kind: ValueKind) -> list[str]:
    """Every text for this day, if the format has only numbers. Comparing these is quicker than parsing."""
    if kind.kind != Kind.DATE or not re.fullmatch(r"%[dm]\W%[dm]\W%Y", kind.format or ""):
        return []
    formats = [(kind.format or "").replace("%d", f"{day.day:{pad}}") for pad in ("02", "")]
    return sorted(
        {day.strftime(each.replace("%m", f"{day.month:{pad}}")) for each in formats for pad in ("02", "")}
    )


def month_and_day(stored: str, kind: ValueKind) -> str:
    """804 for 4 August."""
    parts = _parts(stored, kind)
    return f"({parts['m']} * 100 + {parts.get('d', 1)})"


def seconds_of_day(stored: str, kind: ValueKind) -> str:
    parts = _parts(stored, kind)
    return f"({parts['H']} * 3600 + {parts['M']} * 60 + coalesce({parts.get('S', 0)}, 0))"


def _number(stored: str, format: str) -> str:
    dropped, mark = number_marks(format)
    for each in dropped:
        stored = f"replace({stored}, {literal(each)}, '')"
    return f"toFloat({stored})" if mark == "." else f"toFloat(replace({stored}, ',', '.'))"


def _parts(stored: str, kind: ValueKind) -> dict[str, str]:
    """An integer expression for each of the `strptime` codes Y, m, d, H, M and S that the format has."""
    if kind.format is None:
        names = {"Y": "year", "m": "month", "d": "day", "H": "hour", "M": "minute", "S": "second"}
        return {code: f"{stored}.{name}" for code, name in names.items()}
    format = _ISO_FORMATS[kind.kind] if kind.format == ISO else kind.format
    marks = sorted(set(re.sub("%.", "", format)) | set("T" * (format == _ISO_FORMATS[Kind.DATETIME])))
    pieces, parts = f"split(trim({stored}), {literal(marks if len(marks) > 1 else marks[0])})", {}
    for place, piece in enumerate(re.split("|".join(map(re.escape, marks)), format)):
        code, text = piece[1:2], f"{pieces}[{place}]"
        parts[code] = f"toInteger(left({text}, 2))" if code in "MS" else f"toInteger({text})"
        if code in ("b", "B"):
            parts["m"] = f"(size(split('{_MONTHS}', toLower(left({text}, 3)))[0]) / 3 + 1)"
    if "y" in parts:
        # As `strptime` reads two digits.
        parts["Y"] = f"(1969 + ({parts['y']} + 31) % 100)"
    if "I" in parts:
        parts["H"] = (
            f"({parts['I']} % 12 + CASE WHEN toLower(trim({stored})) ENDS WITH 'pm' THEN 12 ELSE 0 END)"
        )
    return parts
