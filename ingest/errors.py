from pathlib import Path
from typing import Self


class InputError(Exception):
    """A user's file cannot be read. The message names the file, the line and the cause."""

    @classmethod
    def at(cls, path: Path, line: int, cause: str) -> Self:
        unit = "row" if path.suffix.lower() in (".parquet", ".xlsx") else "line"
        return cls(f"{path}, {unit} {line}: {cause}")
