"""Decoding of valid, concatenated, truncated and damaged recordings."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from support.files import write_encoded_audio

from speechbrain_privacy import audio
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.utils.errors import AudioError, UndecodableError

LOW_VOICE = synthesize_speech(4, 80, seed=1)
HIGH_VOICE = synthesize_speech(4, 330, seed=2)
CODECS = {
    "mp3": "libmp3lame",
    "flac": "flac",
    "opus": "libopus",
    "webm": "libopus",
    "m4a": "aac",
    "wav": "pcm_s16le",
}


def decode_file(path, **options):
    """Return the samples at ``path``, and the decoder's warnings."""
    warnings = []
    source = open_audio(path, warn=warnings.append, **options)
    samples = np.concatenate(list(source.read_clear_blocks()))
    del source  # A decoder that stops early warns when it is closed.
    return samples, warnings


def compute_correlation(actual, expected):
    """Return the peak correlation within 30 ms, which allows codec delay."""
    size = min(len(actual), len(expected))
    actual, expected = actual[:size], expected[:size]
    spectrum = (
        np.fft.rfft(actual, 2 * size) * np.fft.rfft(expected, 2 * size).conj()
    )
    peak = np.roll(np.fft.irfft(spectrum), 480)[:960].max()
    return peak / np.linalg.norm(actual) / np.linalg.norm(expected)


def write_tracks(path, codec, tracks, default_index=None, gap=None):
    """Write mono ``tracks``, without the packets in the time span ``gap``."""
    with av.open(str(path), "w") as container:
        streams = [
            container.add_stream(codec, rate=16000, layout="mono")
            for _ in tracks
        ]
        for index, stream in enumerate(streams):
            is_default = index == default_index
            stream.disposition = av.stream.Disposition(int(is_default))
        for stream, samples in zip(streams, tracks, strict=True):
            for start in range(0, len(samples), 320):
                frame = av.AudioFrame.from_ndarray(
                    samples[None, start : start + 320], "flt", "mono"
                )
                frame.sample_rate, frame.time_base = 16000, Fraction(1, 16000)
                frame.pts = start
                for packet in stream.encode(frame):
                    timestamp = packet.pts * packet.time_base
                    if gap is None or not gap[0] <= timestamp < gap[1]:
                        container.mux(packet)
            container.mux(stream.encode(None))
    return path


def remove_xing_frame(path):
    with av.open(str(path)) as container:
        offset = next(container.demux()).pos
    path.write_bytes(path.read_bytes()[offset:])


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_read_audio_resamples_to_16_khz(tmp_path, rate):
    speech = synthesize_speech(12)
    path = write_encoded_audio(tmp_path / "a.flac", speech, "flac", rate)
    decoded = audio.read_audio(path)
    assert len(decoded) == len(speech)
    assert np.corrcoef(decoded, speech)[0, 1] > 0.98


@pytest.mark.parametrize(
    "gains", [(1, 1), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0, 0, 0)]
)
def test_read_audio_downmixes_without_phase_cancellation(tmp_path, gains):
    soundfile.write(
        tmp_path / "a.wav", np.outer(synthesize_speech(), gains), 16000
    )
    decoded = audio.read_audio(tmp_path / "a.wav")
    assert abs(np.corrcoef(decoded, synthesize_speech())[0, 1]) > 0.999


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("name", ["a.wav", "A.WAV", "wrong.mp3"])
def test_open_audio_decodes_any_bit_depth_regardless_of_suffix(
    tmp_path, subtype, name
):
    soundfile.write(
        tmp_path / name, synthesize_speech(), 16000, subtype, format="WAV"
    )
    samples, _ = decode_file(tmp_path / name)
    assert np.allclose(samples, synthesize_speech(), atol=0.01)


def test_read_audio_decodes_audio_stream_of_video(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        video_stream = container.add_stream(
            "mpeg4", rate=1, width=16, height=16
        )
        audio_stream = container.add_stream("alac", rate=16000, layout="mono")
        audio_frame = av.AudioFrame.from_ndarray(
            synthesize_speech()[None], "flt", "mono"
        )
        audio_frame.sample_rate = 16000
        video_frame = av.VideoFrame(16, 16, "yuv420p")
        for stream, frame in (
            (video_stream, video_frame),
            (audio_stream, audio_frame),
        ):
            container.mux(stream.encode(frame) + stream.encode(None))
    assert np.allclose(
        audio.read_audio(tmp_path / "a.mp4"), synthesize_speech(), atol=1e-3
    )


def test_read_audio_accepts_non_utf8_tags(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 8000, 1) as file:
        file.artist = "RenXe"
        file.write(synthesize_speech())
    path.write_bytes(path.read_bytes().replace(b"RenXe", b"Ren\xe9e"))
    assert audio.read_duration(path) == len(audio.read_audio(path)) / 16000 == 6


@pytest.mark.parametrize("suffix", [*CODECS, "aiff", "caf"])
def test_decoder_reads_all_concatenated_files(tmp_path, suffix):
    rate = 24000 if suffix != "webm" else 48000
    first = write_encoded_audio(
        tmp_path / f"1.{suffix}", LOW_VOICE, CODECS.get(suffix, "pcm_s16be")
    )
    second = write_encoded_audio(
        tmp_path / f"2.{suffix}",
        HIGH_VOICE,
        CODECS.get(suffix, "pcm_s16be"),
        rate,
    )
    first.write_bytes(first.read_bytes() + second.read_bytes())
    samples, warnings = decode_file(first)
    assert len(samples) / 16000 == pytest.approx(8, abs=0.1) and not warnings
    assert audio.read_duration(first) == pytest.approx(8, abs=0.1)
    assert compute_correlation(samples, LOW_VOICE) > 0.9
    assert compute_correlation(samples[-64000:], HIGH_VOICE) > 0.9


def test_decoder_reports_no_gap_at_sample_rate_change(tmp_path):
    first = write_encoded_audio(tmp_path / "1.aac", LOW_VOICE, "aac", 16000)
    second = write_encoded_audio(tmp_path / "2.aac", HIGH_VOICE, "aac")
    first.write_bytes(first.read_bytes() + second.read_bytes())
    samples, warnings = decode_file(first)
    assert len(samples) / 16000 == pytest.approx(8, abs=0.2) and not warnings


def test_decoder_reads_ogg_chain_with_mixed_codecs_and_layouts(tmp_path):
    soundfile.write(
        path := tmp_path / "a.ogg", np.outer(LOW_VOICE, [1, 1]), 16000
    )
    opus = write_encoded_audio(
        tmp_path / "b.opus", HIGH_VOICE, "libopus"
    ).read_bytes()
    path.write_bytes(path.read_bytes() + opus)
    samples, _ = decode_file(path)
    assert compute_correlation(samples, LOW_VOICE) > 0.9
    assert compute_correlation(samples[64000:], HIGH_VOICE) > 0.9


@pytest.mark.parametrize("trailer", [bytes(4096), b"TAG" + bytes(125)])
def test_decoder_ignores_padding_after_mp3(tmp_path, trailer):
    path = write_encoded_audio(tmp_path / "a.mp3", LOW_VOICE, "libmp3lame")
    path.write_bytes(path.read_bytes() + trailer)
    samples, warnings = decode_file(path)
    assert compute_correlation(samples, LOW_VOICE) > 0.95 and not warnings
    assert len(samples) == pytest.approx(len(LOW_VOICE), abs=800)


@pytest.mark.parametrize("suffix", ["flac", "wav", "webm", "mp3"])
def test_decoder_reports_missing_seconds_of_truncated_file(tmp_path, suffix):
    path = write_encoded_audio(
        tmp_path / f"a.{suffix}", LOW_VOICE, CODECS[suffix]
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    samples, (warning,) = decode_file(path)
    assert (
        2.5 < len(samples) / 16000 < 3.3
        and compute_correlation(samples, LOW_VOICE) > 0.9
    )
    assert float(warning.split()[1]) == pytest.approx(
        4 - len(samples) / 16e3, abs=0.1
    )


@pytest.mark.parametrize("rate", [8000, 48000])
@pytest.mark.parametrize("suffix", ["opus", "ogg", "mp3", "aac"])
def test_decoder_reports_truncation_without_declared_duration(
    tmp_path, suffix, rate
):
    path = tmp_path / f"a.{suffix}"
    if suffix in ("ogg", "mp3"):  # Vorbis, and variable bit rate.
        soundfile.write(path, np.r_[0 * LOW_VOICE, LOW_VOICE], rate)
    else:
        write_encoded_audio(path, LOW_VOICE, CODECS.get(suffix, suffix), rate)
    assert decode_file(path)[1] == []
    if suffix == "mp3":
        remove_xing_frame(path)
        assert decode_file(path)[1] == []
    data = path.read_bytes()
    for size in (len(data) * 3 // 4 + 1, len(data) - 3):
        path.write_bytes(data[:size])
        assert "is truncated" in decode_file(path)[1][-1]


def test_decoder_accepts_concatenated_mp3s_without_tags(tmp_path):
    soundfile.write(
        path := tmp_path / "a.mp3", np.r_[0 * LOW_VOICE, LOW_VOICE], 16000
    )
    path.write_bytes(path.read_bytes() * 2)
    samples, warnings = decode_file(path)
    assert len(samples) / 16000 > 15.9 and warnings == []


def test_decoder_accepts_ogg_that_ends_on_page_boundary(tmp_path):
    path = write_encoded_audio(tmp_path / "a.opus", LOW_VOICE, "libopus")
    data = path.read_bytes()
    for contents in (data + b"TAG" + bytes(125), data[: data.rindex(b"OggS")]):
        path.write_bytes(contents)
        assert decode_file(path)[1] == []


@pytest.mark.parametrize("suffix", ["wav", "aiff", "ogg"])
def test_read_blocks_warns_on_header_without_samples(tmp_path, suffix):
    soundfile.write(path := tmp_path / f"a.{suffix}", [], 16000)
    warnings = []
    assert [*audio.read_blocks(path, warn=warnings.append)] == []
    assert warnings == ["contains no samples"]
    assert len(audio.read_audio(path)) == audio.read_duration(path) == 0


@pytest.mark.parametrize("suffix", ["mp3", "flac", "opus", "m4a"])
def test_decoder_preserves_timestamps_after_damaged_packets(tmp_path, suffix):
    speech = np.concatenate([LOW_VOICE, LOW_VOICE, HIGH_VOICE])
    path = write_encoded_audio(tmp_path / f"a.{suffix}", speech, CODECS[suffix])
    data = bytearray(path.read_bytes())
    size = len(data)
    data[size // 4 : size // 3] = bytes(size // 3 - size // 4)
    path.write_bytes(data)
    samples, (warning,) = decode_file(path, segments=((8, 11),))
    assert compute_correlation(samples, HIGH_VOICE) > 0.9
    assert 0.8 <= float(warning.split()[1]) <= 2.1


@pytest.mark.parametrize("gap", [(-0.1, 3.9), (0.9, 3.9)])
def test_decoder_fills_missing_packets_with_silence(tmp_path, gap):
    path = write_tracks(
        tmp_path / "a.webm",
        "libopus",
        [np.concatenate([HIGH_VOICE, LOW_VOICE, HIGH_VOICE])],
        gap=gap,
    )
    assert (
        compute_correlation(decode_file(path, segments=((4, 8),))[0], LOW_VOICE)
        > 0.9
    )
    assert audio.read_duration(path) == pytest.approx(12, abs=0.05)


@pytest.mark.parametrize(
    "name, subtype, chunk_id, size_format, stale_size",
    [
        ("a.wav", "PCM_16", b"data", "<I", 4096),
        ("a.wav", "PCM_24", b"data", "<I", 4097),
        ("a.wav", "IMA_ADPCM", b"data", "<I", 4096),
        ("a.aiff", "PCM_16", b"SSND", ">I", 4104),
        ("a.aiff", "PCM_16", b"SSND", ">I", 8),
    ],
)
def test_decoder_reads_past_stale_size_in_header(
    tmp_path, name, subtype, chunk_id, size_format, stale_size
):
    soundfile.write(path := tmp_path / name, LOW_VOICE, 16000, subtype)
    expected, _ = decode_file(path)
    data = bytearray(path.read_bytes())
    offset = data.index(chunk_id) + 4
    struct.pack_into(size_format, data, offset, stale_size)
    struct.pack_into(size_format, data, 4, offset + stale_size - 4)
    path.write_bytes(data)
    assert np.array_equal(decode_file(path)[0], expected)


@pytest.mark.parametrize("trailer", [b"LIST\4\0\0\0INFO", b"TAG" + b"x" * 125])
def test_decoder_ignores_tags_after_wav_samples(tmp_path, trailer):
    soundfile.write(path := tmp_path / "a.wav", LOW_VOICE, 16000)
    path.write_bytes(path.read_bytes() + trailer)
    assert len(decode_file(path)[0]) == len(LOW_VOICE)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_decoder_reads_big_endian_wav(tmp_path, subtype):
    soundfile.write(
        path := tmp_path / "a.wav", LOW_VOICE, 16000, subtype, "BIG"
    )
    assert np.allclose(decode_file(path)[0], LOW_VOICE, atol=1e-4)


@pytest.mark.parametrize("suffix", ["ul", "ULAW", "al", "alaw"])
def test_decoder_assumes_8_khz_only_for_headerless_g711(tmp_path, suffix):
    subtype = "ALAW" if suffix[0] == "a" else "ULAW"
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, LOW_VOICE[::2], 8000, subtype, format="RAW")
    samples, _ = decode_file(path)
    assert (
        len(samples) == len(LOW_VOICE)
        and compute_correlation(samples, LOW_VOICE) > 0.9
    )
    with pytest.raises(UndecodableError, match="raw PCM has no sample rate"):
        decode_file(path.rename(tmp_path / "a.sw"))


@pytest.mark.parametrize(
    "tracks, default_index, channel, expected, expects_warning",
    [
        ([0 * LOW_VOICE, LOW_VOICE], 1, None, LOW_VOICE, False),
        ([0 * LOW_VOICE, LOW_VOICE], 0, None, LOW_VOICE, False),
        ([HIGH_VOICE, LOW_VOICE], 1, None, LOW_VOICE, True),
        ([HIGH_VOICE, LOW_VOICE], 1, 1, HIGH_VOICE, False),
        ([HIGH_VOICE, LOW_VOICE], 0, 2, LOW_VOICE, False),
    ],
)
def test_decoder_selects_default_audible_or_requested_track(
    tmp_path, tracks, default_index, channel, expected, expects_warning
):
    path = write_tracks(tmp_path / "a.mp4", "alac", tracks, default_index)
    samples, warnings = decode_file(path, channel=channel)
    assert (
        compute_correlation(samples, expected) > 0.99
        and bool(warnings) is expects_warning
    )


def test_decoder_reads_requested_channel_and_rejects_invalid_one(tmp_path):
    soundfile.write(
        path := tmp_path / "a.wav", np.c_[HIGH_VOICE, LOW_VOICE], 16000
    )
    for channel, expected in enumerate([HIGH_VOICE, LOW_VOICE], start=1):
        assert np.allclose(
            decode_file(path, channel=channel)[0], expected, atol=1e-4
        )
    for channel, message in [(0, "integer >= 1"), (3, "no channel 3, only 2")]:
        with pytest.raises(AudioError, match=message):
            decode_file(path, channel=channel)


@pytest.mark.parametrize("suffix", CODECS)
def test_read_blocks_yields_finite_audio_or_audio_error_when_fuzzed(
    tmp_path, suffix
):
    path = write_encoded_audio(
        tmp_path / f"a.{suffix}", LOW_VOICE[:16000], CODECS[suffix]
    )
    rng = np.random.default_rng(0)
    original = path.read_bytes()
    for max_offset in [60, 300, len(original)] * 12:
        data = np.frombuffer(original, np.uint8).copy()
        data[rng.integers(0, max_offset, 3)] = rng.integers(0, 256, 3)
        path.write_bytes(data.tobytes())
        try:
            assert np.isfinite(next(audio.read_blocks(path, warn=len))).all()
        except AudioError as error:
            assert str(path) in str(error)
