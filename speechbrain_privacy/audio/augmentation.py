"""Apply a SpeechBrain waveform augmenter deterministically."""

import inspect
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from speechbrain_privacy.audio.samples import SAMPLE_RATE, resize_blocks

AugmenterFactory = Callable[[], Any]
_BLOCK_SAMPLES = 30 * SAMPLE_RATE


def augment_blocks(
    blocks: Iterable[np.ndarray], create_augmenter: AugmenterFactory, seed: int
) -> Iterator[np.ndarray]:
    """Yield an augmented copy of ``blocks``, in blocks of 30 s.

    If the augmenter returns several rows, a random modified row is used.
    """
    with _seed_global_rngs(seed):
        augmenter = create_augmenter()
    forward: Any = getattr(augmenter, "forward", augmenter)
    takes_lengths = len(inspect.signature(forward).parameters) > 1
    for index, block in enumerate(resize_blocks(blocks, _BLOCK_SAMPLES)):
        with _seed_global_rngs((seed + index) % 2**32), torch.no_grad():
            length_args = [torch.ones(1)] if takes_lengths else []
            rows = augmenter(torch.tensor(block)[None], *length_args)
            rows, lengths = rows if isinstance(rows, tuple) else (rows, None)
            is_equal = [np.array_equal(r[: len(block)], block) for r in rows]
            modified = [i for i, equal in enumerate(is_equal) if not equal]
            row_index = random.choice(modified or [0])
        relative_length = 1 if lengths is None else float(lengths[row_index])
        row = rows[row_index].flatten().float().cpu().numpy()
        yield row[: round(relative_length * len(row))]


@contextmanager
def _seed_global_rngs(seed: int) -> Iterator[None]:
    """Seed Python's, NumPy's and torch's generators; restore them on exit."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
