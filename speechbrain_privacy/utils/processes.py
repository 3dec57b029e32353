"""Rank, world size and work sharding under ``torchrun``."""

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

# One process may hash, unpack or train for days while the others wait, and
# SpeechBrain's timeout is two hours. If a process dies, torchrun stops all.
PROCESS_GROUP_TIMEOUT = timedelta(days=24)
_barrier_groups: dict[object, Any] = {}
"""The group to wait in, by the default process group that it extends."""


def _is_distributed() -> bool:
    return {"RANK", "LOCAL_RANK", "WORLD_SIZE"} <= os.environ.keys()


def get_world_size() -> int:
    """Return the number of processes, on all machines."""
    return int(os.environ["WORLD_SIZE"]) if _is_distributed() else 1


def get_rank() -> int:
    """Return the zero-based global rank of this process."""
    return int(os.environ["RANK"]) if _is_distributed() else 0


def get_local_shard[Item](items: Sequence[Item]) -> Sequence[Item]:
    """Return this rank's shard of ``items``, which is equal on all ranks."""
    return items[get_rank() :: get_world_size()]


def wait_for_processes() -> None:
    """Block until every process reaches this barrier."""
    from speechbrain.utils.distributed import ddp_barrier
    from torch import distributed

    if group := _barrier_groups.get(distributed.group.WORLD):
        distributed.barrier(group)
    else:
        ddp_barrier()


def extend_barrier_timeout() -> None:
    """Use ``PROCESS_GROUP_TIMEOUT`` in a process group that a user created."""
    from torch import distributed

    _barrier_groups[distributed.group.WORLD] = distributed.new_group(
        timeout=PROCESS_GROUP_TIMEOUT, backend="gloo"
    )
