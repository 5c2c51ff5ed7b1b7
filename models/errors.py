from collections.abc import Iterator
from contextlib import contextmanager


class ModelError(Exception):
    """A pretrained model cannot be used. The message is written for the user."""


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ModelError(f"The model {name} cannot be used: {error}") from error
