"""The processes of one run under `torchrun` or `accelerate launch`. A process alone is its own leader."""

import atexit
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pipeline import cache
from pipeline.errors import PipelineError
from pipeline.locations import home

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
# The others wait while the leader ingests. A rank that dies is noticed by the launcher, not by this.
_PATIENCE = timedelta(days=1)


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def own() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def leads() -> bool:
    return own() == 0


def shares(items: Sequence[T]) -> list[Sequence[T]]:
    """A run of `items` for each rank, of equal lengths to within one."""
    total, ranks = len(items), count()
    return [items[total * rank // ranks : total * (rank + 1) // ranks] for rank in range(ranks)]


def gather(value: T) -> list[T]:
    """Every rank's `value`, once all have come this far."""
    values = [value] * count()
    if count() > 1:
        _group().all_gather_object(values, value)
    return values


def add_up(tensor: "Tensor") -> None:
    """In place, over the ranks."""
    if count() > 1:
        _group().all_reduce(tensor)


def follow_leader(tensors: "Sequence[Tensor]") -> None:
    if count() > 1:
        for tensor in tensors:
            _group().broadcast(tensor, 0)


@contextmanager
def leader_first() -> Iterator[None]:
    if not leads():
        gather(None)
    yield
    if leads():
        gather(None)


def check_shared_home() -> None:
    if count() == 1:
        return
    mark = home() / "cache" / f"ranks-{gather(secrets.token_hex(8))[0]}"
    with leader_first():
        if leads():
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
    seen = gather(mark.exists())
    mark.unlink(missing_ok=True)
    if not all(seen):
        raise PipelineError(f"All ranks must share one PIPELINE_HOME, and rank {seen.index(False)} does not.")


def cached_together(stage: str, inputs: Any, build: Callable[[Path | None], dict[str, Any]]) -> cache.Output:
    """`cache.cached` for work that all ranks share in. Only the leader is given a folder to write to."""

    def lead(folder: Path) -> dict[str, Any]:
        gather(True)
        return build(folder)

    if leads():
        output = cache.cached(stage, inputs, lead)
        gather(False)
        return output
    while gather(False)[0]:
        build(None)
    if not (found := cache.find(stage, inputs)):
        raise PipelineError(f"Rank {own()} cannot see what the leader stored in {home()}.")
    return found


def _group() -> Any:
    from torch import distributed

    from models.device import best_device

    if not distributed.is_initialized():
        device = best_device()
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=_PATIENCE)
        atexit.register(distributed.destroy_process_group)
        kinds = gather(device.type)
        if len(set(kinds)) > 1:
            raise PipelineError(f"Rank {kinds.index('cpu')} has no GPU, and others have. Use --device cpu.")
    return distributed
