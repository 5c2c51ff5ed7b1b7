"""Chooses, label by label, the properties that name a property graph's nodes."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ingest.errors import InputError
from ingest.properties import as_text, column_name, split_name, typed
from ingest.tables import KEY, LABELS, REF, TEXT_LIST, GraphBuilder

# The source's own `name`, in a `typed` table.
NAME = column_name("name", "string")
# Properties are compared in lower case and without punctuation.
_FULL_NAMES = ("fullname", "displayname")
_GIVEN_NAMES = ("firstname", "givenname", "forename")
_FAMILY_NAMES = ("surname", "lastname", "familyname")
# How a property's name may end, best first. Its values must also tell the nodes apart.
_HINTS = [
    re.compile(pattern)
    for pattern in (
        "^title$",
        "^(pref)?label$|^caption$|^headline$",
        "name$|title$",
        "(address|term|word|symbol|subject)$",
        "(code|email|phone|phoneno|number)$",
        "(description|text|value|url)$",
    )
]
# Hashes, UUIDs, numbers, dates and times.
_NO_NAME = r"(?i)^([0-9a-f-]{20,}|[+-]?\d*[.,]?\d+|(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)([t :+.].*)?)$"
_MAX_SAMPLE = 2000
_MAX_MEDIAN_LENGTH = 80
# Among fewer nodes, any property may be distinct by chance.
_MIN_NODES_WITHOUT_HINT = 20
_OWN = ("id", "name", "key")

# The rank of the rule, and the properties whose values are joined by spaces.
_Choice = tuple[float, tuple[str, ...]]


def name_nodes(
    builder: GraphBuilder,
    nodes: pl.DataFrame,
    name_property: str | Sequence[str] = (),
    fallback: pl.Expr | None = None,
) -> pl.DataFrame:
    """A source's nodes as `builder.build` takes them, with `key` and `name`. The choices go into the summary.

    `nodes` has `KEY`, maybe `LABELS` and `REF`, and the source's properties under their own names. Its `id`
    and `key`, and a `name` that is not the node's name, become `source_id`, `source_key` and `source_name`.

    `name_property` holds the user's choices: 'Label=property', 'Label=first+last', or 'property' for every
    label. `fallback` names the nodes that nothing else does; by default the label and the key do.
    """
    if REF not in nodes.columns:
        nodes = nodes.sort(KEY)
    if LABELS not in nodes.columns:
        nodes = nodes.with_columns(pl.lit(None, TEXT_LIST).alias(LABELS))
    structure = nodes.select(name for name in (KEY, REF, LABELS) if name in nodes.columns)
    properties = typed(nodes.drop(structure.columns))
    fallbacks = nodes.select(label_and_key(pl.col(KEY)) if fallback is None else fallback).to_series()
    wanted = [name_property] if isinstance(name_property, str) else name_property
    names = _names(builder, nodes[LABELS], properties, wanted).fill_null(fallbacks)
    return pl.DataFrame([*structure.rename({KEY: "key"}), names, *_set_aside(properties, names)])


def name_keys(label: str, nodes: pl.DataFrame) -> tuple[str, ...]:
    """The properties that would name these nodes of one label, given as a column of text for each."""
    choices = _choices(label, pl.int_range(len(nodes), eager=True), nodes.to_dict())
    return min(choices, default=(0, ()))[1]


def label_and_key(key: pl.Expr) -> pl.Expr:
    """'Crime 1325', or the key alone if it is made of words."""
    label = pl.col(LABELS).list.min()
    both = pl.concat_str(label, key, separator=" ", ignore_nulls=True).replace("", "node")
    return pl.when(key.str.contains(r"^\D{2,}$")).then(key).otherwise(both)


def _names(
    builder: GraphBuilder, labels: pl.Series, properties: pl.DataFrame, wanted: Sequence[str]
) -> pl.Series:
    """Each node takes the best choice of any of its labels that it has a value for, or else null."""
    members = labels.to_frame("label").with_row_index("row").explode("label", empty_as_null=True)
    members = members.with_columns(pl.col("label").fill_null("")).unique(maintain_order=True)
    rows_of = {
        label: part["row"]
        for (label,), part in members.sort("label").partition_by("label", as_dict=True).items()
    }
    texts = _texts(properties)
    overrides = _overrides(wanted, rows_of, texts)
    choices = [
        (rank, label, parts)
        for label, rows in rows_of.items()
        for rank, parts in [*overrides.get(label, []), *_choices(label, rows, texts)]
    ]
    offers = [pl.DataFrame(schema={"row": pl.UInt32, "name": pl.String, "by": pl.String})]
    is_named = np.zeros(len(labels), bool)
    for _, label, parts in sorted(choices):
        rows = rows_of[label].filter(~is_named[rows_of[label].to_numpy()])
        if rows.is_empty():
            continue
        name = _joined([texts[part].gather(rows) for part in parts])
        offers.append(pl.select(row=rows, name=name, by=pl.lit("+".join(parts))).drop_nulls())
        is_named[offers[-1]["row"].to_numpy()] = True
    named = pl.concat(offers)
    counts = members.join(named, on="row", how="left").group_by("label", pl.col("by").fill_null("")).len()
    for label, by, count in counts.sort("label", "len", "by", descending=[False, True, False]).rows():
        builder.names.setdefault(label, {})[by] = count
    every_row = pl.select(row=pl.int_range(len(labels), dtype=pl.UInt32))
    return every_row.join(named, on="row", how="left", maintain_order="left")["name"]


def _joined(parts: list[pl.Series]) -> pl.Expr:
    name, *rest = map(pl.lit, parts)
    for part in rest:
        # A `name` may hold the surname already.
        is_whole = part.is_null() | name.str.ends_with(" " + part)
        name = (
            pl.when(is_whole)
            .then(name)
            .otherwise(pl.concat_str(name, part, separator=" ", ignore_nulls=True))
        )
    return name


def _texts(properties: pl.DataFrame) -> dict[str, pl.Series]:
    """Each property's values as text, without lists and blanks."""
    texts: dict[str, pl.Series] = {}
    for column in properties:
        name, type_ = split_name(column)
        if not type_.endswith("[]"):
            text = as_text(column, "").replace("", None)
            texts[name] = texts[name].fill_null(text) if name in texts else text
    return dict(sorted(texts.items()))


def _overrides(
    wanted: Sequence[str], rows_of: dict[str, pl.Series], texts: dict[str, pl.Series]
) -> dict[str, list[_Choice]]:
    """The user's choices, which outrank all others. One for a label outranks one for all."""
    overrides: dict[str, list[_Choice]] = {}
    for place, option in enumerate(wanted):
        label, _, value = ("", "", option) if option in texts else option.rpartition("=")
        if label and label not in rows_of:
            known = _listed([label for label in rows_of if label])
            raise InputError(f"--name-property {option}: no node has the label {label!r}. Labels: {known}.")
        present = [
            name for name, text in texts.items() if (text.gather(rows_of[label]) if label else text).count()
        ]
        parts = (value,) if value in present else tuple(value.split("+"))
        if absent := [part for part in parts if part not in present]:
            nodes = f"{label} node" if label else "node"
            raise InputError(
                f"--name-property {option}: no {nodes} has a {absent[0]!r}. Properties: {_listed(present)}."
            )
        for each in [label] if label else rows_of:
            overrides.setdefault(each, []).append((place - len(wanted) * (2 if label else 1), parts))
    return overrides


def _listed(names: list[str]) -> str:
    return ", ".join(names[:40]) + (", ..." if names[40:] else "") or "none"


def _choices(label: str, rows: pl.Series, texts: dict[str, pl.Series]) -> Iterator[_Choice]:
    """Every property that is called a name, and then those whose values look like names."""
    present = {name: values for name, text in texts.items() if (values := text.gather(rows)).count()}
    spelled = {_plain(name): name for name in present} | ({"name": "name"} if "name" in present else {})

    def first(*names: str) -> list[str]:
        return [spelled[name] for name in names if name in spelled][:1]

    family = first(*_FAMILY_NAMES)
    called = [
        first("name") and first("name") + ([] if first(*_GIVEN_NAMES, *_FULL_NAMES) else family),
        first(*_FULL_NAMES),
        first(*_GIVEN_NAMES) + family,
        first(f"{_plain(label)}name"),
    ]
    yield from ((rank, tuple(parts)) for rank, parts in enumerate(called) if parts)
    step = len(rows) // _MAX_SAMPLE + 1
    for name, values in present.items():
        if (score := _score(name, values.gather_every(step))) is not None:
            yield len(called) + score, (name,)


def _score(name: str, sample: pl.Series) -> float | None:
    """The rank of the property's hint plus the share of repeated values, if the values can serve as names."""
    values = sample.drop_nulls()
    rank = next((rank for rank, hint in enumerate(_HINTS) if hint.search(_plain(name))), len(_HINTS))
    distinct = values.n_unique() / len(sample)
    if rank == len(_HINTS):
        is_name = distinct >= 0.95 and len(sample) >= _MIN_NODES_WITHOUT_HINT
        is_name = is_name and values.str.contains(_NO_NAME).sum() < len(values) / 2
    else:
        is_name = distinct >= 0.5
    # A title may be long.
    is_short = rank == 0 or (values.str.len_chars() <= _MAX_MEDIAN_LENGTH).sum() >= len(values) / 2
    return rank + 1 - distinct if is_name and is_short else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _set_aside(properties: pl.DataFrame, names: pl.Series) -> Iterator[pl.Series]:
    """The properties, with those that are called like the pipeline's own under other names."""
    taken = {split_name(column)[0] for column in properties}
    for column in properties:
        name, type_ = split_name(column)
        if (name, type_) == ("name", "string"):
            column = pl.select(pl.when(column != names).then(column)).to_series()
        if name in _OWN:
            while name in taken:
                name = f"source_{name}"
        yield column.alias(column_name(name, type_))
