"""The protection methods of an audit."""

import numpy as np

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.audit.methods import ProtectionMethod, TAACMethod
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.formats.seal_reader import SealReader


def test_round_trip_reads_audio_from_seal(
    taac_classifier, tmp_path, monkeypatch
):
    model, audio = taac_classifier.model, synthesize_speech()
    clear = ProtectionMethod(model, FeatureCache(tmp_path, model.front_end))
    method = TAACMethod(clear, 10)
    assert np.array_equal(method.round_trip_audio(audio), audio)

    read_original = SealReader.read_original

    def read_with_zeroed_tail(reader, write):
        read_original(
            reader, lambda data: write(data[:500] + bytes(len(data[500:])))
        )

    monkeypatch.setattr(SealReader, "read_original", read_with_zeroed_tail)
    assert not np.array_equal(method.round_trip_audio(audio), audio)
