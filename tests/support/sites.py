"""Small studies for the tests of confounders and of merged models."""

import numpy as np
import soundfile

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.corpora.custom import load_table
from support.method_training import train_without_evaluation
from support.runners import train_workspace

FEATURE_COUNT = 12
SMALL_TAAC = {"epochs": [2, 1, 1], "batch_size": 500}


def write_embedding_site(directory, name, labels, rooms=None, offset=0.0):
    """Write ``name.csv``. Feature 0 follows the room, and others the label."""
    rng = np.random.default_rng(list(name.encode()))
    (directory / name).mkdir(parents=True)
    lines = ["path,speaker,label" + (",Room" if rooms is not None else "")]
    for index, label in enumerate(labels):
        row = rng.normal(size=FEATURE_COUNT)
        row[0] += offset
        if isinstance(label, str):
            row[1 + "abc".index(label) :: 3] += 1.2
        else:
            row += (label - 20) / 15 * np.resize([1, -1], FEATURE_COUNT)
        cells = [f"{name}/{index}.npy", f"{name}{index:02}", label]
        if rooms is not None:
            row[0] += 6 * rooms[index]
            cells.append(f"<i>{rooms[index]}")
        np.save(directory / cells[0], row)
        lines.append(",".join(map(str, cells)))
    (directory / f"{name}.csv").write_text("\n".join(lines))
    return directory / f"{name}.csv"


def write_audio_site(directory, name, speaker_count=16):
    """Write ``name.csv``. Most patients are older, and have a lower pitch."""
    (directory / f"{name}-audio").mkdir(parents=True)
    lines = ["path,speaker,label,age,segments"]
    for index in range(speaker_count):
        is_ill, path = index % 2, f"{name}-audio/{index}.wav"
        pitch = (110 if is_ill else 220) + 2 * index + ord(name[0]) % 16
        audio = synthesize_speech(1, pitch, seed=100 * ord(name[0]) + index)
        soundfile.write(directory / path, audio, 16000)
        age = 60 if is_ill != (index in (4, 5)) else 20
        label = "ill" if is_ill else "well"
        lines.append(f"{path},{name[0]}{index:02},{label},{age},all")
    (directory / f"{name}.csv").write_text("\n".join(lines))
    return directory / f"{name}.csv"


def train_site(
    table, directory, method="sisa", without=(), evaluate=False, **overrides
):
    """Train on ``table``, less the speakers in ``without``."""
    corpus = load_table(
        table, 0, overrides.get("task") == "regression", without
    )
    if ".npy" in table.read_text():
        overrides["front_end"] = {"name": "precomputed"}
    if method == "taac":
        overrides = SMALL_TAAC | overrides
    run_recipe = train_workspace if evaluate else train_without_evaluation
    return run_recipe(corpus, directory, method, **overrides)
