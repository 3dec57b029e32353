"""Building front ends, and extending their base classes."""

import numpy as np
import pytest
import soundfile
import torch

from speechbrain_privacy import inference
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.features.augmentation import Augmentation
from speechbrain_privacy.features.auxiliary import AuxiliaryFeatureExtractor
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.features.front_end import (
    AUXILIARY_FEATURES,
    BaseFrontEnd,
    build_front_end,
    compute_front_end_id,
    load_front_end,
)
from speechbrain_privacy.features.timing import PauseFeatureExtractor
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.utils.errors import ModelError


class DurationFrontEnd(BaseFrontEnd):
    """Yields one row per recording: the seconds of selected audio."""

    def encode_recording(self, source):
        seconds = sum(map(len, source.read_clear_blocks())) / 16000
        yield (0.0, seconds), torch.tensor([seconds])


class DurationAddition(AuxiliaryFeatureExtractor):
    """Appends the seconds of all decoded audio."""

    size = 1
    seconds = 0.0

    def observe_blocks(self, blocks):
        for block in blocks:
            self.seconds += len(block) / 16000
            yield block

    def compute_features(self):
        return np.array([self.seconds], np.float32)


def create_source(audio, segments=None):
    return AudioSource("test", [audio], protected=False, segments=segments)


def build_mfcc(**settings):
    return build_front_end("mfcc", speech_detector="energy", **settings)


@pytest.mark.parametrize("window_seconds, expected_count", [(2, 5), (5, 2)])
def test_window_seconds_sets_row_count(
    clip_path, window_seconds, expected_count
):
    soundfile.write(clip_path, synthesize_speech(10), 16000)
    front_end = build_mfcc(window_seconds=window_seconds)
    assert len(list(front_end.extract_file(clip_path))) == expected_count


@pytest.mark.parametrize(
    "name, settings, message",
    [
        ("os:system", {}, "names the class os:system"),
        ("mfcc", {"layers": [1]}, "takes no layers"),
        ("mfcc", {"pooling": "max"}, "pooling must be .* got 'max'"),
        ("mfcc", {"window_seconds": 11}, "from 1 to 10, got 11"),
    ],
)
def test_build_front_end_rejects_invalid_settings(name, settings, message):
    with pytest.raises(ModelError, match=message):
        build_front_end(name, **settings)


@pytest.mark.parametrize(
    "name, expected",
    [("emotion-0.1.0", ("energy", "all")), ("emotion", ("silero", "voice"))],
)
def test_shipped_model_keeps_its_detector_and_pooling(name, expected):
    front_end = inference.load(name).model.front_end
    assert (front_end.speech_detector, front_end.pooling) == expected


@pytest.mark.parametrize("name", bundle.SHIPPED_MODELS)
def test_shipped_front_end_is_pinned_without_changing_its_id(name):
    config = bundle.load_bundle(name).config["front_end"]
    assert load_front_end(config).get_pinned_config() == config


def test_config_omits_settings_that_load_front_end_restores():
    original = build_front_end(
        "whisper", speech_detector="energy", pooling="all"
    )
    assert compute_front_end_id(original.config) == "b4cfe323589ff3fd"
    front_end = load_front_end(original.config)
    assert (front_end.speech_detector, front_end.pooling) == ("energy", "all")


def test_recording_level_front_end_supports_auxiliary_features(monkeypatch):
    monkeypatch.setitem(AUXILIARY_FEATURES, "duration", DurationAddition)
    front_end = DurationFrontEnd()
    front_end.auxiliary_options = {"duration": {}}
    source = create_source(synthesize_speech(3), segments=((1.0, 2.0),))
    ((span, row),) = front_end.extract_with_spans(source)
    assert span == (0, 1) and row.tolist() == [1, 3]


def test_auxiliary_features_are_ordered_and_reused_by_copies(
    clip_path, tmp_path, monkeypatch
):
    def crop_audio(audio):
        return audio[:, :32000]

    monkeypatch.setitem(AUXILIARY_FEATURES, "duration", DurationAddition)
    front_end = load_front_end(build_mfcc(duration=True, timing=True).config)
    recording = Recording("a", clip_path, "7", "", "train")
    cache = FeatureCache(tmp_path / "cache", front_end)
    features = cache.get_features(recording)
    timing_rows = list(build_mfcc(timing=True).extract_file(clip_path))
    assert torch.equal(features[:, :-1], torch.stack(timing_rows).half())
    assert features[:, -1].tolist() == [4, 4]

    augmentation = Augmentation(lambda: crop_audio, copy_count=1, digest="crop")
    (copy,) = augmentation.extract_copies(recording, cache)
    size = PauseFeatureExtractor.size + DurationAddition.size
    assert torch.equal(copy[:, -size:], features[:1, -size:])


@pytest.mark.parametrize("timing", [False, True])
def test_extract_batch_equals_extract_for_each_recording(timing):
    front_end = build_mfcc(timing=timing)
    waveforms = [
        synthesize_speech(4),
        np.zeros(8000, "f"),
        synthesize_speech(1, seed=1),
    ]
    batch = front_end.extract_batch(list(map(create_source, waveforms)))
    assert [len(features) for features in batch] == [2, 0, 1]
    for features, audio in zip(batch, waveforms, strict=True):
        expected = front_end.extract(create_source(audio))
        assert all(map(torch.equal, features, expected, strict=True))


def test_build_front_end_defaults_to_silero_and_voice_pooling():
    front_end = build_front_end("whisper")
    assert (front_end.speech_detector, front_end.pooling) == ("silero", "voice")
