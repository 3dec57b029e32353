"""The logistic-map scrambler that the TAAC paper uses as a baseline.

It has no security proof, and only the audit uses it.
"""

import numpy as np

_ORBIT_COUNT = 1024
_BURN_IN_STEPS = 64
_GROWTH_RATE = 3.9999


def scramble_pcm(pcm: np.ndarray, key: int) -> np.ndarray:
    """Permute and mask the int16 samples of ``pcm`` under ``key``."""
    order, mask = _generate_keystream(len(pcm), key)
    return pcm[order] ^ mask


def unscramble_pcm(scrambled: np.ndarray, key: int) -> np.ndarray:
    """Invert ``scramble_pcm`` under the same ``key``."""
    order, mask = _generate_keystream(len(scrambled), key)
    pcm = np.empty_like(scrambled)
    pcm[order] = scrambled ^ mask
    return pcm


def _generate_keystream(length: int, key: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a permutation and an XOR mask for ``length`` samples."""
    state = np.random.default_rng(key).uniform(0.1, 0.9, _ORBIT_COUNT)
    states = []
    for _ in range(_BURN_IN_STEPS + length // _ORBIT_COUNT + 1):
        state = _GROWTH_RATE * state * (1 - state)
        states.append(state)
    orbit = np.concatenate(states[_BURN_IN_STEPS:])[:length]
    return np.argsort(orbit), (orbit * 1e14).astype(np.int64).astype(np.int16)
