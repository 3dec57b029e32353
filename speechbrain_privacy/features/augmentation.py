"""Extract and cache the features of a recording's augmented copies."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import torch

from speechbrain_privacy.audio.augmentation import (
    AugmenterFactory,
    augment_blocks,
)
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.features.cache import FeatureCache, reread_blocks
from speechbrain_privacy.features.front_end import AUXILIARY_FEATURES
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.utils.errors import SettingsError
from speechbrain_privacy.utils.hashing import compute_digest, hash_to_index


class Augmentation(NamedTuple):
    """Creates copies that depend only on ``digest`` and their recording."""

    create_augmenter: AugmenterFactory
    copy_count: int
    digest: str
    """A hash of the augmenter's settings, its code and the seed."""

    def extract_copies(
        self, recording: Recording, cache: FeatureCache
    ) -> list[torch.Tensor]:
        """Return [windows, features] for each copy of ``recording``."""
        if not cache.front_end.reads_audio:
            raise SettingsError("augment needs a front end that reads audio")
        identity = self.digest, recording.speaker, recording.id
        copies = []
        for index in range(self.copy_count):
            key = compute_digest(*identity, index)
            rows = self._extract_copy(recording, cache, key)
            copies.append(cache.get_features(recording, key, rows))
        return copies

    @torch.no_grad()
    def _extract_copy(
        self, recording: Recording, cache: FeatureCache, key: str
    ) -> Iterator[torch.Tensor]:
        blocks = augment_blocks(
            reread_blocks(recording),
            # An augmenter may be stateful, so each copy gets a new one.
            lambda: copy.deepcopy(self.create_augmenter)(),
            hash_to_index(2**32, key),
        )
        # A copy lacks the audio between segments, so reuse auxiliary features.
        size = sum(
            AUXILIARY_FEATURES[name].size
            for name in cache.front_end.auxiliary_options
        )
        auxiliary = [cache.get_features(recording)[0, -size:]] if size else []
        source = AudioSource(recording.path, blocks, protected=False)
        for _, row in cache.front_end.encode_recording(source):
            yield torch.cat([row.cpu(), *auxiliary])
