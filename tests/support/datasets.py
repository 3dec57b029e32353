"""Synthetic corpora and study tables, so that tests need no real corpus."""

from dataclasses import replace

import numpy as np
import soundfile

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.corpora.combining import relabel_corpus
from speechbrain_privacy.corpora.crema_d import load_crema_d

PITCHES = {"ANG": 330, "NEU": 170, "SAD": 80}
STUDY_LABELS = ["ill"] * 14 + ["<b>well"] * 56
SENTENCES = ["DFA", "IEO", "IOM", "ITH"]


def write_crema_d(directory, actors=range(1001, 1016)):
    """Write CREMA-D's layout, with one pitch for each emotion."""
    (directory / "AudioWAV").mkdir(parents=True)
    rows = ['"ActorID","Age","Sex"']
    for actor in actors:
        rows.append(f'{actor},30,"{"Male" if actor % 2 else "Female"}"')
        for sentence_index, sentence in enumerate(SENTENCES):
            for emotion, pitch in PITCHES.items():
                audio = synthesize_speech(
                    1.5, pitch, seed=actor * 1000 + pitch + sentence_index
                )
                name = f"{actor}_{sentence}_{emotion}_XX.wav"
                soundfile.write(directory / "AudioWAV" / name, audio, 16000)
    (directory / "VideoDemographics.csv").write_text("\n".join(rows))
    return directory


def write_other_corpora(directory):
    """Write four small corpora in their published layouts."""
    names = [f"EmoDB/wav/{s}a01{e}a.wav" for s in ("03", "10") for e in "WLT"]
    names += [
        f"Bangla SER/Actor {s}/03-01-0{e}-01-01-01-{s}.wav"
        for s in ("01", "05")
        for e in (2, 3, 4)
    ]
    names += [
        f"LibriSpeech/{part}/{s}/7/{s}-7-0000.flac"
        for part, s in (
            ("train-clean-100", 50),
            ("train-clean-100", 41),
            ("test-clean", 61),
        )
    ]
    names += [f"speechocean762/WAVE/0{s}0010.WAV" for s in ("0001", "0002")]
    for seed, name in enumerate(names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(
            directory / name, synthesize_speech(2, 150, seed), 16000
        )
    (directory / "LibriSpeech/SPEAKERS.TXT").write_text(
        "50 | F\n41 | M\n61 | M\n"
    )
    return directory


def write_speech_corpora(directory, crema_d):
    """Write all six corpora. CREMA-D's sad clips serve as SVD's patients."""
    (write_other_corpora(directory) / "CREMA-D").symlink_to(crema_d)
    (directory / "svd").mkdir()
    names = {"anger": "healthy", "neutral": None, "sadness": "pathological"}
    svd = relabel_corpus(load_crema_d(crema_d), names, True)
    write_table(directory / "svd/labels.csv", svd, split=False)
    return directory


def write_androids(directory, speaker_count=10):
    """Write the Androids layout, with a lower pitch for patients."""
    root, names = directory / "Androids-Corpus", []
    for n in range(speaker_count):
        for group, subdirectory, pitch in (("C", "HC", 250), ("P", "PT", 110)):
            names.append(
                f"{n + 1:02}_{group}{'MF'[n % 2]}{30 + 3 * n}_{'1X'[n % 2]}"
            )
            participant_audio = synthesize_speech(3, pitch + n, seed=len(names))
            for task, audio in (
                ("Reading-Task", participant_audio),
                (
                    "Interview-Task/audio",
                    np.r_[synthesize_speech(2, 100), participant_audio],
                ),
            ):
                (root / task / subdirectory).mkdir(parents=True, exist_ok=True)
                soundfile.write(
                    root / task / subdirectory / f"{names[-1]}.wav",
                    audio,
                    16000,
                )
    (directory / "__MACOSX/Androids-Corpus/Reading-Task").mkdir(parents=True)
    (root / "Reading-Task/HC/._01_CM30_1.wav").write_bytes(b"Apple")
    folds = ",".join(f"fold{n}" for n in range(1, 6))
    lines = ["Read,,,,,,,Interview,,,,", f"{folds},,,{folds}"]
    for start in range(0, len(names), 5):
        row = [f"'{name}'" for name in names[start : start + 5]]
        lines.append(",".join([*row, "", "", *row[::-1]]))
    (root / "fold-lists.csv").write_text("\n".join(lines))
    turns = (
        f"{n},2.0,3.4" + ",3.5,5" * (i % 2) + ",," for i, n in enumerate(names)
    )
    (root / "interview_timedata.csv").write_text("\n".join(turns))
    return directory


def write_study(directory, labels, signal, seed=0):
    """Write a study table, with embeddings correlated with ``labels``."""
    directory.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(seed), ["path,speaker,label,sex,age"]
    values = np.unique(labels, return_inverse=True)[1]
    values = (values - values.mean()) / values.std()
    for n, (label, value) in enumerate(zip(labels, values, strict=True)):
        row = rng.normal(size=60) + signal * value * np.resize([1, -1], 60)
        np.save(directory / f"{n}.npy", row)
        rows.append(
            f"{n}.npy,person{n},{label},{'fm'[n % 2]},{rng.integers(20, 70)}"
        )
    (directory / "study.csv").write_text("\n".join(rows))
    return directory / "study.csv"


def write_table(path, corpus, separator=",", title="", split=True):
    rows = [["Path", "Speaker", "LABEL", "sex", "sentence", "split"], [""] * 6]
    rows += [
        [str(r.path), r.speaker, r.target, r.sex, r.sentence, r.split]
        for r in corpus.recordings
    ]
    lines = [separator.join(row[: 5 + split]) for row in rows]
    path.write_text(title + "\r\n".join(lines), "utf-8-sig")
    return path


def add_validation_split(corpus):
    recordings = [
        replace(r, split="valid") if r.speaker in ("1002", "1013") else r
        for r in corpus.recordings
    ]
    return replace(corpus, recordings=recordings)
