"""The main function that every corpus's ``train.py`` calls."""

from speechbrain_privacy.audit.recipe import audit_if_asked
from speechbrain_privacy.training.data import Prepare, prepare
from speechbrain_privacy.training.evaluation import evaluate
from speechbrain_privacy.training.experiment import Experiment
from speechbrain_privacy.training.extraction import extract_features
from speechbrain_privacy.training.launch import launch


def run_training(
    corpus_name: str,
    corpus_loader: Prepare,
    argv: list[str] | None = None,
    without_data: str | None = None,
) -> None:
    """Load a corpus, extract its features, train, evaluate and audit.

    Arguments
    ---------
    corpus_name : str
        Part of the default ``output_folder``.
    corpus_loader : callable
        Maps the settings, as a dict, to a ``Corpus``.
    argv : list of str, optional
        The YAML path and its overrides; ``sys.argv[1:]`` by default.
    without_data : str, optional
        Replaces ``corpus_name`` when ``data_folder`` is null.
    """
    with launch(corpus_name, argv, without_data) as (hparams, run_opts):
        corpus = prepare(corpus_loader, hparams["settings"])

        with Experiment(hparams, corpus, run_opts) as experiment:
            # The front end is frozen, so it runs once per recording.
            extract_features(experiment)

            # Each phase is a Brain: TAAC has three, SISA++ one per slice. To
            # change one, name a subclass in the YAML, which unlearn also reads.
            for phase in experiment.phases():
                phase.fit(phase.epoch_counter, phase.train_set, phase.valid_set)

            evaluate(experiment)
            audit_if_asked(experiment)
