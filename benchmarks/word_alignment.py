"""Time the words of Harper Valley's own transcripts, without Whisper."""

import csv
import re
from collections import defaultdict
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torchaudio.functional import forced_align, merge_tokens

from speechbrain_privacy.audio import SAMPLE_RATE, read_audio
from speechbrain_privacy.audio.segments import Cue
from speechbrain_privacy.audio.speech_runs import iterate_speech_runs

ALIGNER = "facebook/wav2vec2-base-960h"
_FRAME_RATE = 50
_MARGIN_FRAMES = 25
# The times of an agent's turns are up to several seconds late.
_SHIFT_FRAMES = range(-250, 51, 10)
_SILENCE_LOG_PROBABILITY = -15.0


class _Turn(NamedTuple):
    start_frame: int
    end_frame: int
    words: list[str]


def align_call(path: Path) -> list[Cue]:
    """Return the words of the call at ``path``, by CTC forced alignment.

    Each role's turns are first shifted by the amount that aligns them best.
    """
    emissions = _compute_emissions(read_audio(path))
    turns_by_role = defaultdict(list)
    with open(path.with_suffix(".csv"), newline="", encoding="utf-8") as stream:
        for row in csv.DictReader(stream):
            text = re.sub(r"\[.*?\]|<.*?>", "", row["text"])
            start, end = (float(row[k]) * _FRAME_RATE for k in ("start", "end"))
            if words := re.findall(r"[a-z']+", text):
                turn = _Turn(round(start), round(end), words)
                turns_by_role[row["speaker"]].append(turn)
    cues = []
    for turns in turns_by_role.values():
        candidates = (
            [_align_turn(emissions, turn, shift) for turn in turns]
            for shift in _SHIFT_FRAMES
        )
        best = max(candidates, key=lambda c: sum(score for score, _ in c))
        cues += [cue for _, turn_cues in best for cue in turn_cues]
    return sorted(cues)


@torch.inference_mode()
def _compute_emissions(samples: np.ndarray) -> torch.Tensor:
    """Return [frames, tokens] log-probabilities; blanks outside the speech."""
    processor, model = _load_aligner()
    frame_samples = SAMPLE_RATE // _FRAME_RATE
    frame_count = len(samples) // frame_samples + 10 * _FRAME_RATE
    shape = frame_count, model.config.vocab_size
    emissions = torch.full(shape, _SILENCE_LOG_PROBABILITY)
    emissions[:, 0] = 0
    for runs in iterate_speech_runs([samples], margin_frames=12):
        for offset, run in runs:
            inputs = processor(
                run, sampling_rate=SAMPLE_RATE, return_tensors="pt"
            )
            rows = model(**inputs).logits[0].log_softmax(-1)
            emissions[offset // frame_samples :][: len(rows)] = rows
    return emissions


def _align_turn(
    emissions: torch.Tensor, turn: _Turn, shift: int
) -> tuple[float, list[Cue]]:
    """Return the log-probability ratio to an empty text, and the words."""
    vocabulary = _load_aligner()[0].tokenizer.get_vocab()
    targets = [vocabulary[letter] for letter in "|".join(turn.words).upper()]
    first = max(turn.start_frame + shift - _MARGIN_FRAMES, 0)
    length = turn.end_frame - turn.start_frame + 2 * _MARGIN_FRAMES
    rows = emissions[first : first + max(length, 2 * len(targets))]
    labels, scores = forced_align(rows[None], torch.tensor([targets]))
    tokens, cues = iter(merge_tokens(labels[0], scores[0])), []
    for word in turn.words:
        letters = list(islice(tokens, len(word) + 1))[: len(word)]
        frames = first + letters[0].start, first + letters[-1].end
        cues.append(Cue(frames[0] / _FRAME_RATE, frames[1] / _FRAME_RATE, word))
    return float(scores.sum() - rows[:, 0].sum()), cues


@cache
def _load_aligner() -> tuple[Any, Any]:
    from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

    model = Wav2Vec2ForCTC.from_pretrained(ALIGNER).eval()
    return Wav2Vec2Processor.from_pretrained(ALIGNER), model
