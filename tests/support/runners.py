"""Run recipes and commands in the test process, and read their output."""

import json

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.cli.main import main
from speechbrain_privacy.cli.recipe import run_training
from speechbrain_privacy.corpora.custom import load_table
from support.files import ROOT

WIDE_CODE_FNE = (
    "!new:speechbrain_privacy.taac.noise.FNE {clip_noise: 0.15, "
    "file_noise: 0.65, half_windows: 2, window_noise: 0.5}"
)


def build_taac_arguments(whisper, output, **overrides):
    """Return a recipe's command line for a TAAC that trains in seconds."""
    settings = {
        "front_end": {"source": str(whisper), "layers": [1, 2]},
        "dfsd": {"hidden": 32, "dropout": 0.1},
        "epochs": [20, 2, 3],
        "batch_size": 16,
        "encoder_lr": 0.003,
    }
    return build_arguments("taac", output, **settings | overrides)


def build_arguments(method, output, **overrides):
    """Return a recipe's command line, with MFCC as the front end."""
    settings = {
        "output_folder": output,
        "front_end": {"name": "mfcc", "source": None, "layers": None},
        "augment": None,
        "speech_detector": "energy",  # Silero rejects synthetic speech.
        "fold": 0,
        **({} if method == "taac_dp" else {"calibrate": False}),
        **overrides,
    }
    flags = [
        f"--{k}={v if str(v).startswith('!') else json.dumps(v, default=str)}"
        for k, v in settings.items()
    ]
    return [str(ROOT / "hparams" / f"{method}.yaml"), "--noprogressbar", *flags]


def run_recipe(corpus, argv):
    """Run a recipe in this process, on ``corpus`` or its loader."""
    loader = corpus if callable(corpus) else lambda _: corpus
    run_training("custom", loader, argv)


def train_workspace(corpus, directory, method="sisa", **overrides):
    run_recipe(corpus, build_arguments(method, directory, **overrides))
    return directory


def train_study(table, directory, *flags):
    """Run the SISA++ recipe with its default settings."""

    def load_corpus(hparams):
        is_regression = hparams["task"] == "regression"
        return load_table(
            table, hparams["fold"], is_regression, hparams["forgotten"]
        )

    defaults = [
        f"--output_folder={directory}",
        "--front_end={name: precomputed}",
    ]
    run_recipe(
        load_corpus,
        [str(ROOT / "hparams/sisa.yaml"), "--noprogressbar", *defaults, *flags],
    )
    return directory


def read_weights(workspace):
    return (bundle.locate_bundle(workspace) / bundle.WEIGHTS_FILE).read_bytes()


def read_results(workspace):
    """Return the metrics without their date, which two runs may not share."""
    metrics = json.loads((workspace / "results.json").read_text())
    return {name: value for name, value in metrics.items() if name != "date"}


def run_cli(*arguments):
    """Run the command in this process, and return its exit status."""
    return main([*map(str, arguments)])
