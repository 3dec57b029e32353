"""One run of a recipe, which locks its workspace until it exits."""

import copy
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import speechbrain as sb
import torch
from speechbrain.utils.logger import setup_logging

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.features.front_end import load_front_end
from speechbrain_privacy.features.store import SpeakerFeatureStore
from speechbrain_privacy.learning.cross_validation import NestedCrossValidator
from speechbrain_privacy.learning.phase import Phase
from speechbrain_privacy.learning.trainer import TrainingJob
from speechbrain_privacy.training import run_config, yaml_tree
from speechbrain_privacy.training.hparams import Hparams, wrap_settings_errors
from speechbrain_privacy.training.jobs import (
    finish_pending_request,
    open_cross_validator,
    validate_pending_request,
)
from speechbrain_privacy.utils import plugins, processes
from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.utils.extras import require_extras
from speechbrain_privacy.utils.files import delete_paths, write_text
from speechbrain_privacy.workspace import caches, initialization
from speechbrain_privacy.workspace.directory import (
    HYPERPARAMS_FILE,
    LOG_FILE,
    Workspace,
)

logger = logging.getLogger(__name__)


class Experiment:
    """Validate a run on construction, and lock its workspace on entry.

    ``hparams`` and ``run_opts`` come from ``launch``, ``corpus`` from
    ``prepare``.
    """

    cross_validator: NestedCrossValidator | None = None
    """Set by ``phases`` if this run trained the model."""

    def __init__(self, hparams: Hparams, corpus: Corpus, run_opts: Any) -> None:
        settings = hparams["settings"]
        directory = Path(settings.output_folder).expanduser()
        self.hparams = hparams
        self.corpus = corpus
        self.run_opts = run_opts
        self.job_options = {k: run_opts[k] for k in ("device", "noprogressbar")}
        self.is_main_process = processes.get_rank() == 0
        self.workspace = Workspace(directory)
        self.settings = run_config.resolve_settings(settings, corpus, run_opts)
        self.settings |= {name: hparams[name] for name in hparams.extra_keys}
        if self.settings.get("audit"):
            require_extras("audit")
        if settings.words:
            require_extras("words")
        store = SpeakerFeatureStore(directory, corpus.get_speaker_index())
        job = TrainingJob(store, self.settings, directory, self.job_options)
        with (
            wrap_settings_errors("invalid settings"),
            torch.random.fork_rng(devices=[]),
        ):
            settings.trainer(job).validate_settings()
            if settings.augment:
                copy.deepcopy(settings.augment)()
        front_end = load_front_end(self.settings["front_end"])
        front_end = front_end.configure_for_recipe(run_opts, settings.int8)
        pinned_config = front_end.get_pinned_config()
        self.settings["front_end"] = plugins.serialize_value(pinned_config)
        serialized = run_config.serialize_settings(self.settings, hparams)
        if front_end.code_checksum:
            serialized[initialization.FRONT_END_CODE] = front_end.code_checksum
        self._serialized_settings = serialized
        self.augmentation = run_config.create_augmentation(
            self.settings, serialized, hparams
        )
        cache_directory = Path(settings.cache_folder).expanduser()
        self.cache = FeatureCache(cache_directory, front_end)

    def __enter__(self) -> Self:
        self.workspace.directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            if self.is_main_process:
                stack.enter_context(self.workspace.create_lock(wait=False))
            self._initialize_workspace()
            self._is_trained = self.workspace.model_directory is not None
            if self.is_main_process:
                stack.enter_context(self._log_to_workspace())
            processes.wait_for_processes()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._exit_stack.__exit__(*exception_info)

    def phases(self) -> Iterator[Phase]:
        """Yield the phases that remain to be fitted, and then save the model.

        ``unlearn`` constructs the same phases from the workspace's YAML.
        """
        workspace = self.workspace
        finish_pending_request(workspace, self.job_options)
        if self._is_trained:
            return
        if self.run_opts.test_only:
            raise WorkspaceError(
                f"{workspace.directory}: --test_only requires a trained model"
            )
        with open_cross_validator(
            workspace, self.job_options, self.settings["train_logger"]
        ) as validator:
            trainer = validator.trainer
            workspace.switch_device(trainer)
            with trainer.enable_determinism():
                for phase in trainer.create_phases():
                    phase.first_snapshot = phase.take_snapshot()
                    yield phase
                trained_model = trainer.get_trained_model()
            trained_model = validator.calibrate_model(trained_model)
            self.cross_validator = validator
        if self.is_main_process:
            workspace.install_model(trained_model)

    def load_model(self, directory: Path | None = None) -> Any:
        """Load the bundle in ``directory``, by default the workspace's."""
        stored = bundle.load_bundle(directory or self.workspace.directory)
        model = self.hparams["settings"].trainer.MODEL.from_bundle(stored)
        model.front_end.precision = self.cache.front_end.precision
        return model.to(self.run_opts.device)

    def _initialize_workspace(self) -> None:
        workspace = self.workspace
        validate_pending_request(workspace)
        # A speaker may have been unlearned while the corpus was being loaded.
        removed_speakers = workspace.list_removed_speakers()
        self.corpus = self.corpus.exclude_speakers(removed_speakers)
        if not self.is_main_process:
            return
        cache = self.cache
        delete_paths(
            caches.find_speaker_directories([cache.directory], removed_speakers)
        )
        initialization.initialize_workspace(
            workspace,
            self._serialized_settings,
            self.hparams.dump_training_yaml(),
            self.hparams.user_sources,
            self.corpus,
            self.corpus.hash_recordings(
                cache.front_end.get_input_path, self.settings["adjust_for"]
            ),
        )
        workspace.register_cache(cache.directory)

    @contextmanager
    def _log_to_workspace(self) -> Iterator[None]:
        """Write the resolved YAML and the log file to the workspace.

        SpeechBrain's ``create_experiment_directory`` would also copy this
        module, and leave its log handlers installed.
        """
        directory = self.workspace.directory
        root_logger = logging.getLogger()
        previous_handlers = root_logger.handlers.copy()
        previous_level = root_logger.level
        resolved_yaml = yaml_tree.dump_yaml(self.hparams.tree)
        write_text(directory / HYPERPARAMS_FILE, resolved_yaml)
        config = {
            "handlers": {
                "file_handler": {"filename": str(directory / LOG_FILE)}
            },
            "loggers": {"speechbrain.utils.epoch_loop": {"level": "WARNING"}},
        }
        setup_logging(sb.core.DEFAULT_LOG_CONFIG, config)
        if self.corpus.synthetic:
            logger.warning("%s", self.corpus.credit)
        try:
            yield
        finally:
            for handler in set(root_logger.handlers) - set(previous_handlers):
                handler.close()
            root_logger.handlers = previous_handlers
            root_logger.setLevel(previous_level)
