"""Recording-level features, which are appended to each row of a front end."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np

from speechbrain_privacy.formats.audio_source import AudioSource


class AuxiliaryFeatureExtractor:
    """Computes one vector for ``source``, while the front end decodes it.

    Register a subclass in ``front_end.AUXILIARY_FEATURES``, under the name of
    the setting that enables it. Each recording gets a new instance.
    """

    size: ClassVar[int]
    """The number of features."""

    def __init__(self, source: AudioSource, speech_detector: str) -> None:
        self.source, self.speech_detector = source, speech_detector

    def observe_blocks(
        self, blocks: Iterable[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """Yield ``blocks`` unchanged. They include audio between segments."""
        raise NotImplementedError

    def compute_features(self) -> np.ndarray:
        """Return float32 [size] of about unit scale, for the observed audio."""
        raise NotImplementedError
