"""The recipe step that tests the model and logs its metrics."""

import logging

from speechbrain_privacy.bundles import bundle, model_card
from speechbrain_privacy.evaluation.summary import format_summary
from speechbrain_privacy.training.experiment import Experiment
from speechbrain_privacy.training.jobs import open_cross_validator
from speechbrain_privacy.utils.text_formatting import format_text
from speechbrain_privacy.workspace.assessment import assess_model
from speechbrain_privacy.workspace.directory import REPORT_FILE

logger = logging.getLogger(__name__)


def evaluate(experiment: Experiment) -> None:
    """Write the test predictions and metrics, the report and the model card."""
    workspace = experiment.workspace
    strength = experiment.settings.get("strength")
    with open_cross_validator(workspace, experiment.job_options) as restored:
        validator = experiment.cross_validator or restored
        results = assess_model(workspace, validator, strength)
    if not experiment.is_main_process:
        return
    if results:
        logger.info("\n%s\n", format_text(format_summary(results)))
    stored = bundle.load_bundle(workspace.directory)
    if "privacy" in stored.metadata:
        logger.info(
            "%s\n", model_card.format_budget(stored.metadata["privacy"])
        )
    if experiment.corpus.synthetic:
        logger.warning("%s", experiment.corpus.credit)
    if results:
        logger.info("Report: %s", workspace.directory / REPORT_FILE)
    logger.info("Model: %s", stored.name)
