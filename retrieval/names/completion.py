"""Completes a name as it is being typed."""

import polars as pl

MAX_COMPLETIONS = 10


def complete(names: pl.Series, text: str) -> list[str]:
    """Names in which a word starts with `text`, in any case. Their first word and shortness go first."""
    if not (pattern := "[ _]+".join(map(pl.escape_regex, text.replace("_", " ").split()))):
        return []
    found = names.filter(names.str.contains(rf"(?i)(^|[\W_]){pattern}")).unique().to_frame("name")
    name = pl.col("name")
    order = [~name.str.contains(f"(?i)^{pattern}"), name.str.len_chars(), name]
    return found.sort(order)["name"].head(MAX_COMPLETIONS).to_list()
