"""The optional audit at the end of a training recipe."""

import logging

from speechbrain_privacy.formats.noise_strength import DEFAULT_STRENGTH
from speechbrain_privacy.training.experiment import Experiment
from speechbrain_privacy.workspace.directory import AUDIT_DIRECTORY

logger = logging.getLogger(__name__)


def audit_if_asked(experiment: Experiment) -> None:
    """Audit the model of ``experiment`` if its ``audit`` setting is true.

    Arguments
    ---------
    experiment : Experiment
        A finished run. The report is written to ``audit/`` in its workspace.
    """
    if not (experiment.is_main_process and experiment.settings.get("audit")):
        return
    # Most runs have no audit, and its dependencies are slow to import.
    from speechbrain_privacy.audit import (
        output,
        runner,
        speaker_splits,
        summary,
    )

    workspace = experiment.workspace
    folds = [int(directory.name) for directory in workspace.list_fold_models()]
    model_directory, corpus = speaker_splits.select_fold_model(
        workspace, experiment.corpus, min(folds, default=0)
    )
    model = experiment.load_model(model_directory)
    strength = experiment.settings["strength"] or DEFAULT_STRENGTH
    config = runner.AuditConfig(corpus, strength)
    report = runner.AuditRunner(model, config, experiment.cache).run()
    directory = workspace.directory / AUDIT_DIRECTORY
    page_path = output.write_report(report, directory, workspace)
    logger.info("%s\nReport: %s", summary.format_summary(report), page_path)
