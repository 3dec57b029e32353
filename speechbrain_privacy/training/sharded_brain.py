"""Train and load a user's ``Brain`` with SISA++."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, cast

import speechbrain as sb

from speechbrain_privacy.brains import state
from speechbrain_privacy.brains.trainer import BrainTrainer
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.evaluation.summary import format_summary
from speechbrain_privacy.sisa.shards import unpack_members
from speechbrain_privacy.training.brain_import import RecipeImporter
from speechbrain_privacy.training.brain_validation import validate_call
from speechbrain_privacy.training.jobs import (
    finish_pending_request,
    open_cross_validator,
    validate_pending_request,
)
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.devices import resolve_run_device
from speechbrain_privacy.utils.errors import SettingsError, WorkspaceError
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.utils.text_formatting import format_text
from speechbrain_privacy.workspace import recipe_files
from speechbrain_privacy.workspace.assessment import assess_model
from speechbrain_privacy.workspace.directory import REPORT_FILE, Workspace

logger = logging.getLogger(__name__)


def fit_sharded(
    brain_class: type[sb.Brain],
    dataio_prep: Callable[[dict[str, Any]], Any],
    hparams_file: Pathlike,
    overrides: str | Mapping[str, Any] = "",
    run_opts: Any = None,
) -> tuple[sb.Brain, dict[str, Any]]:
    """Train ``brain_class`` by shard and slice, so that ``unlearn`` works.

    The YAML's ``output_folder`` becomes a workspace, and an interrupted run
    resumes from its last finished slice.

    Arguments
    ---------
    brain_class : type
        A subclass of ``Brain``, defined at the top level of a file.
    dataio_prep : callable
        Maps the hyperparameters to the train, valid and test datasets.
    hparams_file : str or Path
        The recipe's YAML. Its optional ``sisa`` mapping has the options.
    overrides : str or dict
        As for ``load_hyperpyyaml``.
    run_opts : dict or RunOptions, optional
        As for ``Brain``.

    Returns
    -------
    brain : Brain
        The aggregated model, for ``evaluate``.
    datasets : dict
        The datasets by split, without the unlearned speakers.
    """
    validate_call(brain_class)
    run_opts = resolve_run_device(run_opts)
    importer = RecipeImporter(str(hparams_file), overrides)
    workspace = importer.workspace
    workspace.directory.mkdir(parents=True, exist_ok=True)
    options = _get_job_options(run_opts)
    is_distributed = processes.get_world_size() > 1
    if is_distributed and not sb.utils.distributed.is_distributed_initialized():
        raise SettingsError("under torchrun, call ddp_init_group first")
    if is_distributed:
        processes.extend_barrier_timeout()
    if processes.get_rank() > 0:
        processes.wait_for_processes()
        with open_cross_validator(workspace, options) as validator:
            cast(BrainTrainer, validator.trainer).fit_slices()
    else:
        with workspace.create_lock(wait=False):
            validate_pending_request(workspace)
            finish_pending_request(workspace, options)
            importer.import_recipe(brain_class, dataio_prep, run_opts)
            if run_opts.get("test_only") and not workspace.model_directory:
                raise WorkspaceError(
                    f"{workspace.directory}: test_only requires a trained model"
                )
            _train_workspace(workspace, options)
    processes.wait_for_processes()
    return load_brain(workspace.directory, options)


def load_brain(
    source: Pathlike, run_opts: Any = None
) -> tuple[sb.Brain, dict[str, Any]]:
    """Load the current model of a workspace. This runs the workspace's code.

    Arguments
    ---------
    source : str or Path
        The ``output_folder`` of ``fit_sharded``.
    run_opts : dict or RunOptions, optional
        Only its ``device`` and ``noprogressbar`` are used.

    Returns
    -------
    tuple
        The ``Brain`` and the datasets, as from ``fit_sharded``.
    """
    workspace = Workspace.require_from_model_path(source)
    stored = bundle.load_bundle(workspace.directory)
    if stored.kind != bundle.BRAIN_KIND:
        raise WorkspaceError(
            f"{source}: was not trained by fit_sharded; use inference.load"
        )
    if workspace.has_unfinished_request():
        logger.warning(
            "%s: unlearning was interrupted, so the model and the datasets may "
            "still include the speakers; run unlearn again",
            source,
        )
    options = _get_job_options(resolve_run_device(run_opts))
    with open_cross_validator(workspace, options) as validator:
        trainer = cast(BrainTrainer, validator.trainer)
        recipe, rows_by_split = trainer.recipe, trainer.select_all_rows()
        with recipe.open_instance(
            "load_brain",
            rows_by_split,
            recipe_files.read_bundle_files(stored.name),
            recipe.workspace,
        ) as instance:
            brain = recipe.create_brain(instance, options)
            state.install_members(brain, unpack_members(stored.weights))
    # An empty split's dataset has a placeholder row from the train split.
    datasets = instance.datasets.items()
    return brain, {k: v for k, v in datasets if rows_by_split.get(k, True)}


def _get_job_options(run_opts: Any) -> dict[str, Any]:
    is_quiet = bool(run_opts.get("noprogressbar"))
    return {"device": run_opts["device"], "noprogressbar": is_quiet}


def _train_workspace(workspace: Workspace, options: dict[str, Any]) -> None:
    """Train, install and evaluate the model, in the main process."""
    with open_cross_validator(workspace, options) as validator:
        trainer = cast(BrainTrainer, validator.trainer)
        if workspace.model_directory:
            processes.wait_for_processes()
        else:
            workspace.switch_device(trainer)
        trainer.fit_slices()
        if not workspace.model_directory:
            model = validator.calibrate_model(trainer.get_trained_model())
            workspace.install_model(model)
        recipe_files.update_files(workspace)
        if results := assess_model(workspace, validator, None):
            logger.info("\n%s\n", format_text(format_summary(results)))
            logger.info("Report: %s", workspace.directory / REPORT_FILE)
