"""The methods whose output is speech in another voice."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from speechbrain_privacy.audit.baselines import mcadams
from speechbrain_privacy.audit.baselines.methods import BaselineMethod
from speechbrain_privacy.audit.methods import ProtectionMethod
from speechbrain_privacy.audit.voice_features import VOICE_FEATURES
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.pipelines.anonymized.speech_anonymizer import (
    SpeechAnonymizer,
)
from speechbrain_privacy.utils.hashing import compute_digest


class SpeechMethod(BaselineMethod):
    """A method that is also attacked through each of ``VOICE_FEATURES``."""

    def list_feature_sets(self) -> dict[str, ProtectionMethod]:
        """Return a view of the output for each of ``VOICE_FEATURES``."""
        return {name: _FeatureSet(self, name) for name in VOICE_FEATURES}

    def round_trip_audio(self, audio: np.ndarray) -> None:
        """Return None, because the original cannot be computed from it."""

    def get_voice_features(
        self,
        recording: Recording,
        name: str,
        get_audio: Callable[[], np.ndarray] | None = None,
    ) -> torch.Tensor:
        """Return the cached row of ``VOICE_FEATURES[name]`` for a recording."""

        def compute_rows() -> Iterator[torch.Tensor]:
            audio = (get_audio or self._defer_protection(recording))()
            yield torch.from_numpy(VOICE_FEATURES[name](audio))

        variant = compute_digest(self.cache_variant, name)
        return self.cache.get_features(recording, variant, compute_rows())

    def _compute_windows(self, recording: Recording) -> torch.Tensor:
        get_audio = self._defer_protection(recording)
        for name in VOICE_FEATURES:
            self.get_voice_features(recording, name, get_audio)
        return self._extract_windows(recording, get_audio)


class _FeatureSet(BaselineMethod):
    """The output of ``method``, as one row of the voice features ``name``."""

    def __init__(self, method: SpeechMethod, name: str) -> None:
        super().__init__(method.clear)
        self.method, self.name = method, name

    def _compute_windows(self, recording: Recording) -> torch.Tensor:
        self.method.get_windows(recording)  # Protects it once, for all sets.
        return self.method.get_voice_features(recording, self.name).float()


class McAdamsMethod(SpeechMethod):
    """The VoicePrivacy signal-processing baseline."""

    name = cache_variant = "McAdams"

    def protect_audio(self, audio: np.ndarray) -> np.ndarray:
        """Warp ``audio`` with a new random McAdams coefficient."""
        coefficient = np.random.default_rng().uniform(0.5, 0.9)
        return mcadams.shift_formants(audio, coefficient)


class AnonymizedMethod(SpeechMethod):
    """``anonymize --no-redact``, at its default strength."""

    name = "Anonymized"

    def __init__(self, clear: ProtectionMethod) -> None:
        super().__init__(clear)
        self.anonymizer = SpeechAnonymizer(
            redact=False, device=str(self.model.device)
        )
        self.cache_variant = compute_digest(
            self.anonymizer.identifier, self.anonymizer.strength
        )

    def protect_audio(self, audio: np.ndarray) -> np.ndarray:
        """Return ``audio`` in a new random voice."""
        return self.anonymizer.anonymize_samples(audio, is_single_speaker=True)
