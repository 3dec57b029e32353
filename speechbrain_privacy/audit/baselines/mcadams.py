"""The McAdams anonymizer, which shifts formants by warping LPC pole angles."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import get_window, lfilter

_LPC_ORDER = 20
_FRAME_LENGTH = 320
_HOP_LENGTH = 160
_WINDOW = np.sqrt(get_window("hann", _FRAME_LENGTH))


def shift_formants(audio: np.ndarray, coefficient: float) -> np.ndarray:
    """Raise the complex pole angles of 16 kHz ``audio`` to ``coefficient``.

    The excitation, length and peak are preserved; a value of 1 is the identity.
    """
    padded = np.pad(audio.astype(float), (_HOP_LENGTH, _FRAME_LENGTH))
    frames = sliding_window_view(padded, _FRAME_LENGTH)[::_HOP_LENGTH] * _WINDOW
    filters = _compute_lpc(frames)
    warped_filters = _warp_poles(filters, coefficient)
    output = np.zeros_like(padded)
    for index, frame in enumerate(frames):
        start = index * _HOP_LENGTH
        filtered = lfilter(filters[index], warped_filters[index], frame)
        output[start : start + _FRAME_LENGTH] += filtered * _WINDOW
    output = output[_HOP_LENGTH : _HOP_LENGTH + len(audio)]
    gain = np.abs(audio).max() / max(np.abs(output).max(), 1e-12)
    return (output * gain).astype(np.float32)


def _compute_lpc(frames: np.ndarray) -> np.ndarray:
    """Return each frame's prediction-error filter, by Levinson's recursion."""
    spectrum = np.fft.rfft(frames, 512)
    autocorrelation = np.fft.irfft(np.abs(spectrum) ** 2)[:, : _LPC_ORDER + 1]
    filters = np.zeros_like(autocorrelation)
    filters[:, 0] = 1
    error = autocorrelation[:, 0] * (1 + 1e-9) + 1e-12
    for k in range(1, _LPC_ORDER + 1):
        reflection = (
            -(filters[:, :k] * autocorrelation[:, k:0:-1]).sum(1) / error
        )
        filters[:, 1 : k + 1] += reflection[:, None] * filters[:, k - 1 :: -1]
        error *= 1 - reflection**2
    return filters


def _warp_poles(filters: np.ndarray, coefficient: float) -> np.ndarray:
    companion = np.tile(np.eye(_LPC_ORDER, k=-1), (len(filters), 1, 1))
    companion[:, 0] = -filters[:, 1:]
    poles = np.linalg.eigvals(companion).astype(complex)
    angles = np.angle(poles)
    angles = np.sign(angles) * np.abs(angles) ** coefficient
    poles = np.where(poles.imag, np.abs(poles) * np.exp(1j * angles), poles)
    warped = np.zeros(filters.shape, complex)
    warped[:, 0] = 1
    for pole in poles.T:
        warped[:, 1:] -= pole[:, None] * warped[:, :-1]
    return warped.real
