"""Data-parallel gradients that do not depend on the number of processes."""

from collections.abc import Callable

import torch
import torch.distributed
from torch.nn.utils import parameters_to_vector

from speechbrain_privacy.utils import processes


def compute_replicated_gradients(
    optimizer: torch.optim.Optimizer,
    compute_loss: Callable[[list[torch.Tensor]], torch.Tensor],
    batch: list[torch.Tensor],
    replica_count: int,
) -> torch.Tensor:
    """Average gradients over shards of ``batch``, and return the mean loss.

    ``batch`` must be the same in every process. Each of the ``replica_count``
    shards has its own seed, and shards are summed in a fixed order. A single
    process, as in ``unlearn``, therefore reproduces a multi-process run
    exactly, which an all-reduce of the gradient sum does not guarantee.
    """
    parameters = [p for g in optimizer.param_groups for p in g["params"]]
    sizes = [parameter.numel() for parameter in parameters]
    shard_count = max(min(replica_count, len(batch[0]) // 2), 1)
    seeds = torch.randint(2**31, (shard_count + 1,)).tolist()
    rows = parameters[0].new_zeros(shard_count, sum(sizes) + 1)
    for index in processes.get_local_shard(range(shard_count)):
        torch.manual_seed(seeds[index])
        loss = compute_loss([tensor[index::shard_count] for tensor in batch])
        grads = torch.autograd.grad(loss, parameters, materialize_grads=True)
        rows[index] = parameters_to_vector([*grads, loss.detach()])
    torch.manual_seed(seeds[-1])
    if processes.get_world_size() > 1:
        torch.distributed.all_reduce(rows)  # Exact: the other terms are zero.
    *gradients, loss = rows.mean(0).split([*sizes, 1])
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.view_as(parameter)
    return loss[0].cpu()
