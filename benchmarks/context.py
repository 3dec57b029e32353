"""The inputs, models and training runs that the benchmarks share."""

import contextlib
import io
import itertools
import json
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from tables import ROOT

from speechbrain_privacy import keygen
from speechbrain_privacy.audio import SAMPLE_RATE, read_audio
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.cli.recipe import run_training
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.features.front_end import BaseFrontEnd, load_front_end

CUSTOM_RECIPE = ROOT / "recipes" / "custom" / "train.py"
STUDENT_FRONT_END = {"name": "student"}


class BenchmarkContext:
    """The corpora, a feature cache, a scratch directory and the device."""

    def __init__(
        self,
        corpora_directory: Path,
        cache_directory: Path,
        scratch_directory: Path,
        device: str,
    ) -> None:
        self.corpora_directory = corpora_directory
        self.cache_directory = cache_directory
        self.scratch_directory = scratch_directory
        self.device = device
        self.crema_d_directory = corpora_directory / "crema-d"
        self.svd_directory = corpora_directory / "svd"
        self.noise_paths = sorted(corpora_directory.glob("esc10/*/*.*"))
        self.key_path = scratch_directory / "owner.key"
        keygen(self.key_path)

    @cached_property
    def clip_paths(self) -> list[Path]:
        """CREMA-D's files, in a seeded random order."""
        recordings = load_crema_d(self.crema_d_directory).recordings
        return _shuffle_paths(recording.path for recording in recordings)

    @cached_property
    def rain_path(self) -> Path:
        """A recording of rain from ESC-10."""
        return next(p for p in self.noise_paths if p.parent.name == "rain")

    def create_clip_directory(self, clip_count: int) -> Path:
        """Return a new directory with ``clip_count`` links to clips."""
        directory = self.scratch_directory / f"{clip_count} clips"
        directory.mkdir()
        paths = itertools.islice(itertools.cycle(self.clip_paths), clip_count)
        for index, path in enumerate(paths):
            (directory / f"{index}{path.suffix}").symlink_to(path)
        return directory

    def create_long_recording(self, minutes: int) -> Path:
        """Return a WAV file of ``minutes`` of concatenated LibriSpeech."""
        paths = _shuffle_paths(
            path
            for path in (self.corpora_directory / "librispeech").rglob("*")
            if path.suffix in (".flac", ".opus")
        )
        remaining_samples = minutes * 60 * SAMPLE_RATE
        output_path = self.scratch_directory / f"{minutes}.wav"
        with soundfile.SoundFile(output_path, "w", SAMPLE_RATE, 1) as stream:
            for path in itertools.cycle(paths):
                samples = read_audio(path)[:remaining_samples]
                stream.write(samples)
                remaining_samples -= len(samples)
                if not remaining_samples:
                    break
        return output_path

    def train_workspace(
        self, corpus: Corpus, method: str, directory: Path, **overrides: Any
    ) -> dict[str, Any]:
        """Train ``method`` into ``directory``, and return its results.json."""
        settings = {
            "output_folder": directory,
            "cache_folder": self.cache_directory,
            "adjust_for": [],  # Except in the benchmarks of the adjustment.
            **overrides,
        }
        argv = [
            str(get_hparams_path(method)),
            "--noprogressbar",
            f"--device={self.device}",
        ]
        argv += [
            f"--{name}={json.dumps(value, default=str)}"
            for name, value in settings.items()
        ]
        with contextlib.redirect_stdout(io.StringIO()):
            run_training("custom", lambda _: corpus, argv)
        return json.loads((directory / "results.json").read_text())


def load_shipped_front_end(model_name: str = "emotion") -> BaseFrontEnd:
    """Return the front end of the shipped model ``model_name``, in int8."""
    settings = bundle.load_bundle(model_name).config["front_end"]
    front_end = load_front_end(settings)
    front_end.precision = "int8"
    return front_end


def create_egemaps_extractor() -> Callable[[Path], np.ndarray]:
    """Return openSMILE's map from a file to its 88 eGeMAPS features."""
    import opensmile

    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02)
    return lambda path: smile(read_audio(path), SAMPLE_RATE).ravel()


def get_hparams_path(method: str) -> Path:
    """Return the YAML file of ``method``."""
    return ROOT / "hparams" / f"{method}.yaml"


def _shuffle_paths(paths: Iterable[Path]) -> list[Path]:
    sorted_paths = sorted(paths)
    order = np.random.default_rng(0).permutation(len(sorted_paths))
    return [sorted_paths[index] for index in order]
