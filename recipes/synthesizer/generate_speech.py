#!/usr/bin/env python3
"""Generate the synthesizer's reference voices with Piper.

Piper is under the GPL, so the package does not depend on it:
> pip install piper-tts
> python recipes/synthesizer/generate_speech.py sentences.txt corpora/voices

Authors
 * The speechbrain-privacy maintainers
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import torch
from huggingface_hub import hf_hub_download
from piper_tts import PiperConfig, PiperVoice, SynthesisConfig
from tqdm import trange

from speechbrain_privacy.utils.files import atomic_write

VOICE_NAMES = "ljspeech", "john"
_SENTENCES_PER_FILE = 3


def load_voice(name: str) -> PiperVoice:
    """Download and load the US English voice ``name``."""
    stem = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    model_path, config_path = (
        hf_hub_download("rhasspy/piper-voices", stem + suffix)
        for suffix in ("", ".json")
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return PiperVoice(
        onnxruntime.InferenceSession(model_path, options),
        PiperConfig.from_dict(json.loads(Path(config_path).read_bytes())),
    )


def main() -> None:
    """Write a directory of files for each voice. Existing files are kept."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", type=Path, help="one sentence per line")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--file-count", type=int, default=150, help="per voice")
    arguments = parser.parse_args()
    sentences = arguments.sentences.read_text("utf-8-sig").splitlines()
    for name in VOICE_NAMES:
        voice = load_voice(name)
        directory = arguments.output_directory / name
        directory.mkdir(parents=True, exist_ok=True)
        for index in trange(arguments.file_count, desc=name, unit="file"):
            if (path := directory / f"{index}.wav").exists():
                continue
            rng = random.Random(f"{name}/{index}")
            text = ", ".join(rng.choices(sentences, k=_SENTENCES_PER_FILE))
            config = SynthesisConfig(length_scale=rng.uniform(0.85, 1.25))
            chunks = voice.synthesize(f"{text.lower()}.", config)
            samples = np.concatenate([c.audio_float_array for c in chunks])
            with atomic_write(path, True) as stream:
                rate = voice.config.sample_rate
                soundfile.write(stream, 0.9 * samples, rate, format="WAV")


if __name__ == "__main__":
    main()
