"""Load the public corpora that the shipped models are trained on."""

from speechbrain_privacy.corpora import combining
from speechbrain_privacy.corpora.banglaser import load_banglaser
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.discovery import find_child
from speechbrain_privacy.corpora.emodb import load_emodb
from speechbrain_privacy.corpora.librispeech import load_librispeech
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.corpora.svd import load_svd
from speechbrain_privacy.utils.files import Pathlike

_EXCLUDED_EMOTIONS = {"EmoDB": "boredom", "BanglaSER": "surprise"}
_LIBRISPEECH_ID_MODULUS = 50


def load_emotion(directory: Pathlike, fold: int = 0) -> Corpus:
    """Combine the corpora in ``directory``, with CREMA-D's six emotions."""
    corpora = _load_emotion_corpora(directory, fold)
    for name, emotion in _EXCLUDED_EMOTIONS.items():
        corpora[name] = combining.relabel_corpus(
            corpora[name], {emotion: None}, strict=False
        )
    # Train on few readers, or the model learns that clean audio is neutral.
    librispeech = corpora["LibriSpeech"]
    corpora["LibriSpeech"] = librispeech.exclude_speakers(
        recording.speaker
        for recording in librispeech.get_split("train")
        if int(recording.speaker) % _LIBRISPEECH_ID_MODULUS
    )
    return combining.combine_corpora(corpora.pop("CREMA-D"), corpora)


def load_speech(directory: Pathlike, fold: int = 0) -> dict[str, Corpus]:
    """Return the unfiltered corpora in ``directory`` by name, including SVD."""
    corpora = _load_emotion_corpora(directory, fold)
    return corpora | {"SVD": load_svd(find_child(directory, "SVD"), fold)}


def _load_emotion_corpora(directory: Pathlike, fold: int) -> dict[str, Corpus]:
    return {
        "CREMA-D": load_crema_d(find_child(directory, "CREMA-D"), fold),
        "EmoDB": load_emodb(find_child(directory, "EmoDB"), fold),
        "BanglaSER": load_banglaser(find_child(directory, "BanglaSER"), fold),
        "LibriSpeech": load_librispeech(find_child(directory, "LibriSpeech")),
    }
