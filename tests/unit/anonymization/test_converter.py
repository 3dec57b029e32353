"""Voice conversion, with a small synthesizer that has random weights."""

import numpy as np
import pytest
import torch

from speechbrain_privacy.anonymization import prosody
from speechbrain_privacy.anonymization.chunks import split_at_pauses
from speechbrain_privacy.anonymization.converter import VoiceConverter
from speechbrain_privacy.anonymization.pitch import track_pitch
from speechbrain_privacy.anonymization.synthesizer import (
    SHIPPED_DIRECTORY,
    SynthesizerConfig,
    load_synthesizer,
    save_synthesizer,
)
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.utils.errors import ModelError


@pytest.fixture(scope="module")
def converter(whisper_directory, tmp_path_factory):
    config = SynthesizerConfig(
        content_encoder=str(whisper_directory),
        content_layer=1,
        task_model="fast",
        labels=("a", "b"),
        reference_hz=[110, 210],
        content_size=32,
        width=8,
        depth=1,
    )
    torch.manual_seed(0)
    network = config.create_network(extra_voice_count=3)
    network.output.weight.data *= 0.1
    network.output.bias.data.zero_()
    network.label_offsets.data[:, -1] = 3  # Every frame is voiced.
    network.label_offsets.data[1, -82:-2] = 1  # Label "b" is louder.
    directory = tmp_path_factory.mktemp("synthesizer")
    save_synthesizer(directory, config, network)
    return VoiceConverter(directory)


def convert_samples(converter, samples, turns, code=(1, 0), strength=1):
    codes = np.array([code] * len(turns))
    blocks = np.array_split(samples, 3)
    return np.concatenate(
        list(converter.convert_blocks(blocks, turns, codes, strength))
    )


def measure_pitch(samples):
    return track_pitch(torch.from_numpy(samples)).log_hz.median().item()


@pytest.mark.parametrize("sample_count", [3, 319, 16001, 17 * 16000 + 7])
def test_output_has_input_length(converter, sample_count):
    samples = np.resize(synthesize_speech(1), sample_count)
    output = convert_samples(converter, samples, [((0.0, 18.0),)])
    assert output.dtype == np.float32 and len(output) == sample_count
    assert 0 < np.abs(output).max() <= 1


def test_speakers_get_distinct_pitches_and_gap_is_silent(converter):
    samples = np.tile(synthesize_speech(1), 3)
    output = convert_samples(converter, samples, [((0, 1),), ((2, 3),)])
    first, gap, second = np.split(output, 3)
    semitones = abs(measure_pitch(first) - measure_pitch(second)) * 17.3
    assert semitones > 5
    assert not gap[5600:-5600].any()


def test_voice_is_random_whatever_the_global_seed(converter):
    pitches = []
    for _ in range(8):
        torch.manual_seed(0)
        np.random.seed(0)
        output = convert_samples(converter, synthesize_speech(1), [((0, 1),)])
        pitches.append(measure_pitch(output))
    assert np.ptp(pitches) > 0.1


def test_conversion_leaves_global_generator_unchanged(converter):
    state = torch.get_rng_state()
    convert_samples(converter, synthesize_speech(1), [((0, 1),)])
    assert torch.equal(state, torch.get_rng_state())


def test_task_code_conditions_output(converter):
    samples = synthesize_speech(1)
    levels = [
        np.median(
            [
                convert_samples(converter, samples, [((0, 1),)], code).std()
                for _ in range(5)
            ]
        )
        for code in ((0.8, 0.2), (0.2, 0.8))
    ]
    assert levels[1] > 2 * levels[0]


def test_saved_synthesizer_has_only_reference_voices(converter):
    assert len(converter.network.voices) == 2


def test_strength_reduces_source_intonation():
    source = 0.3 * torch.linspace(0, 4 * torch.pi, 200).sin()
    arguments = torch.zeros(200), source, torch.ones(200, dtype=torch.bool)
    amplitudes = [
        prosody.blend_pitch(*arguments, strength).std() for strength in range(5)
    ]
    assert amplitudes == sorted(amplitudes, reverse=True)
    assert amplitudes[0] > 0.95 * source.std() and amplitudes[-1] == 0


@pytest.mark.parametrize("frame_count", [4, 59, 60, 1000])
def test_time_warp_is_increasing_and_bounded(frame_count):
    positions = prosody.sample_time_warp(frame_count, prosody.MAX_STRENGTH)
    shifts = positions - torch.arange(frame_count)
    assert (positions.diff() > 0).all() and not shifts[[0, -1]].any()
    assert shifts.abs().max() <= prosody.MAX_SHIFT_FRAMES


def test_split_at_pauses_cuts_in_silence():
    samples = np.random.default_rng(0).normal(size=20 * 16000).astype("f4")
    samples[9 * 16000 : 9 * 16000 + 2000] = 0
    chunks = list(split_at_pauses([samples]))
    assert 0 < len(chunks[0]) - 9 * 16000 < 2000
    assert np.array_equal(np.concatenate(chunks), samples)


def test_shipped_synthesizer_is_version_1_and_under_15_megabytes():
    assert load_synthesizer(SHIPPED_DIRECTORY)[0].version == 1
    assert sum(p.stat().st_size for p in SHIPPED_DIRECTORY.iterdir()) < 15e6


def test_load_synthesizer_names_invalid_directory(tmp_path):
    (tmp_path / "config.json").write_text('{"version": 2}')
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ModelError, match=f"{tmp_path}: not a synthesizer"):
        load_synthesizer(tmp_path)
