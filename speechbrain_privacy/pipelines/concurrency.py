"""Process short files concurrently, with the cores divided among them.

One short window cannot use many cores, and decoding uses only one.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import torch

_MAX_THREADS = 8  # More threads would contend for the interpreter lock.


def map_concurrently[Key, Task, Output](
    function: Callable[[Task], Output], tasks: Mapping[Key, Task]
) -> dict[Key, Output]:
    """Return ``function(task)`` for each of ``tasks``, under the same key.

    An error or an interrupt cancels the tasks that have not started.
    """
    core_count = torch.get_num_threads()
    thread_count = max(min(core_count, len(tasks), _MAX_THREADS), 1)
    pool = ThreadPoolExecutor(
        thread_count,
        initializer=torch.set_num_threads,
        initargs=(core_count // thread_count,),
    )
    try:
        return dict(zip(tasks, pool.map(function, tasks.values()), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(core_count)
