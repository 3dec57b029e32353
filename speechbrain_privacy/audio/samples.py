"""The sample rate, and validation and reshaping of sample blocks."""

from collections.abc import Iterable, Iterator

import numpy as np

from speechbrain_privacy.utils.errors import AudioError, UndecodableError

SAMPLE_RATE = 16000
MAX_HOURS = 24


def validate_duration(seconds: float, name: object) -> None:
    """Raise ``AudioError`` if ``seconds`` exceeds ``MAX_HOURS``."""
    if seconds > MAX_HOURS * 3600:
        raise AudioError(f"{name}: longer than the limit of {MAX_HOURS} hours")


def require_finite_samples(samples: np.ndarray, name: object) -> np.ndarray:
    """Return ``samples``, or raise ``UndecodableError`` on NaN or infinity."""
    if not np.isfinite(samples).all():
        raise UndecodableError(name, "contains NaN or infinite samples")
    return samples


def resize_blocks(
    blocks: Iterable[np.ndarray], size: int
) -> Iterator[np.ndarray]:
    """Regroup ``blocks`` to ``size`` rows each; the last may be shorter."""
    pending: list[np.ndarray] = []
    row_count = 0
    for block in blocks:
        pending.append(block)
        row_count += len(block)
        if row_count >= size:
            rows = block if len(pending) == 1 else np.concatenate(pending)
            block_count, row_count = divmod(row_count, size)
            yield from np.split(rows[: block_count * size], block_count)
            pending = [rows[-row_count:]] if row_count else []
    if row_count:
        yield np.concatenate(pending)


def downmix_channels(block: np.ndarray) -> np.ndarray:
    """Average a [channels, time] ``block``, in phase with its loudest row."""
    if len(block) == 1:
        return block[0]
    gram = block @ block.T
    signs = np.where(gram[gram.diagonal().argmax()] < 0, -1, 1)
    return (signs / len(block)).astype(np.float32) @ block
