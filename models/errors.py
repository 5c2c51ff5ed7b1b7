from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# A model's files can name code to import, or an attention kernel to download. Neither is followed.
NO_CODE: dict[str, Any] = {"trust_remote_code": False, "attn_implementation": None}


class ModelError(Exception):
    """A pretrained model cannot be used. The message is written for the user."""


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ModelError(f"The model {name} cannot be used: {error}") from error
