"""Training helpers for the tests of TAAC, SISA++ and private training."""

from dataclasses import replace

from speechbrain_privacy.training.data import prepare
from speechbrain_privacy.training.experiment import Experiment
from speechbrain_privacy.training.extraction import extract_features
from speechbrain_privacy.training.launch import launch
from support.datasets import PITCHES
from support.runners import build_arguments


def train_without_evaluation(corpus, directory, method, **overrides):
    """Run a recipe up to its evaluation step, and return ``directory``."""
    argv = build_arguments(method, directory, **overrides)
    with launch("custom", argv) as (hparams, run_opts):
        prepared = prepare(lambda _: corpus, hparams["settings"])
        with Experiment(hparams, prepared, run_opts) as experiment:
            extract_features(experiment)
            for phase in experiment.phases():
                phase.fit(phase.epoch_counter, phase.train_set, phase.valid_set)
    return directory


def create_pitch_corpus(corpus):
    """Return the synthetic ``corpus`` with the pitch in Hz as the target."""
    recordings = [
        replace(r, target=PITCHES[r.id.split("_")[2]])
        for r in corpus.recordings
    ]
    return replace(corpus, recordings=recordings)
