"""The base class of ``TAACClassifier`` and ``SISAClassifier``."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType, SimpleNamespace
from typing import Any, Self

import torch
import yaml
from speechbrain.inference.interfaces import Pretrained
from speechbrain.utils.fetching import FetchConfig

from speechbrain_privacy.audio import read_audio
from speechbrain_privacy.bundles import bundle, publishing, trust
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.inference import modules
from speechbrain_privacy.inference.batches import Lengths, Waveforms, open_batch
from speechbrain_privacy.pipelines import classification
from speechbrain_privacy.pipelines.inputs import BatchResult, Paths
from speechbrain_privacy.pipelines.segment_options import SegmentOptions
from speechbrain_privacy.pipelines.timeline import (
    WindowPrediction,
    classify_windows,
)
from speechbrain_privacy.tables.transcripts.loading import SegmentSource
from speechbrain_privacy.utils.devices import (
    get_hardware_name,
    resolve_run_device,
)
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.workspace import model_loading
from speechbrain_privacy.workspace.receipt import Receipt, SpeakerIds

Prediction = tuple[torch.Tensor, torch.Tensor, torch.Tensor, list[str]]


class Classifier(Pretrained):
    """SpeechBrain's ``EncoderClassifier`` interface, with unlearning."""

    MODULES_NEEDED = ["model"]
    MODEL: type[StoredModel]
    trust_code = False
    overrides: Mapping[str, Any] = MappingProxyType({})

    @classmethod
    def from_hparams(
        cls,
        source: Pathlike | None = None,
        hparams_file: str = bundle.SETTINGS_FILE,
        *,
        savedir: Pathlike | None = None,
        run_opts: Any = None,
        revision: str | None = None,
        fetch_config: FetchConfig | None = None,
        local_strategy: Any = None,
        overrides: Mapping[str, Any] | str | None = None,
        overrides_must_match: bool = True,
        freeze_params: bool = True,
        download_only: bool = False,
        trust_code: bool = False,
        force: bool = False,
    ) -> Any:
        """Load a model. Code that it names runs only with ``trust_code``.

        Arguments
        ---------
        source : str or Path, optional
            A Hub ID, a bundle, a workspace, or the name of a shipped TAAC
            model: "emotion" (the default), "base" or "fast".
        hparams_file : str
            Must be "hyperparams.yaml".
        savedir, local_strategy, overrides_must_match : optional
            Accepted for compatibility with SpeechBrain, and ignored: a local
            copy would persist after unlearning replaces the model.
        run_opts : dict or RunOptions, optional
            As in SpeechBrain. ``precision`` applies to the front end, which
            defaults to bfloat16 where that is faster.
        revision : str, optional
            A branch, tag or commit on the Hub.
        fetch_config : FetchConfig, optional
            Only its ``revision`` is used. The Hub client's environment
            variables control the other options.
        overrides : dict or str, optional
            A new ``threshold``, or a new ``source`` for the ``front_end``.
        freeze_params : bool
            Whether to disable the gradients of the weights.
        download_only : bool
            Whether to only download the bundle, and return None.
        trust_code : bool
            Whether to import the classes that the model names, from its
            workspace, the current directory or ``sys.path``.
        force : bool
            Whether a model that is confounded or no better than chance may
            encrypt and classify. It can unlearn in either case.

        Returns
        -------
        Classifier
        """
        if hparams_file != bundle.SETTINGS_FILE:
            raise ModelError(
                f"hparams_file must be {bundle.SETTINGS_FILE}, "
                f"got {hparams_file!r}"
            )
        config = fetch_config or FetchConfig()
        if not config.allow_network or config.huggingface_cache_dir:
            raise ModelError(
                "fetch_config cannot set allow_network or "
                "huggingface_cache_dir; set HF_HUB_OFFLINE=1 or HF_HUB_CACHE, "
                "which also apply to the front end"
            )
        model_bundle = bundle.load_bundle(source, revision or config.revision)
        if download_only:
            return None
        if isinstance(overrides, str):
            overrides = yaml.safe_load(overrides)
        override_values: Any = overrides or {}
        model_bundle = modules.apply_overrides(model_bundle, override_values)
        classifier = cls.from_bundle(model_bundle, run_opts, trust_code, force)
        classifier.overrides = override_values
        return classifier.requires_grad_(not freeze_params)

    @classmethod
    def from_bundle(
        cls,
        model_bundle: bundle.Bundle,
        run_opts: Any = None,
        trust_code: bool = False,
        force: bool = False,
    ) -> Self:
        """Build a classifier from the loaded ``model_bundle``."""
        model = model_loading.restore_model(
            cls.MODEL, model_bundle, run_opts, trust_code, force
        )
        classifier = cls.from_model(model, run_opts)
        classifier.trust_code = trust_code
        return classifier

    @classmethod
    def from_model(cls, model: StoredModel, run_opts: Any = None) -> Self:
        """Wrap the instantiated ``model`` in a classifier."""
        if isinstance(run_opts, dict) and run_opts.get("precision") == "int8":
            # SpeechBrain does not support int8; only the front end uses it.
            run_opts = run_opts | {"precision": "fp32"}
        return cls(
            modules.build_modules(model),
            modules.build_hparams(model),
            resolve_run_device(run_opts),
        )

    @property
    def source(self) -> str:
        """The bundle's directory, or its Hub ID."""
        return self.model.source

    @property
    def model(self) -> Any:
        """The ``StoredModel``: its modules, their settings and the task."""
        return self.mods["model"]

    def classify(
        self,
        path: Pathlike,
        segments: SegmentSource = None,
        speaker: str | None = None,
        channel: int | None = None,
        **segment_options: Any,
    ) -> Result:
        """Return the label and scores of one file.

        Arguments
        ---------
        path : str or Path
            A recording.
        segments : str, Path or list of (start, end), optional
            A transcript, or intervals in seconds. Only these are classified.
        speaker : str, optional
            The participant's name in the transcript.
        channel : int, optional
            The participant's channel, counted from 1.
        **segment_options
            ``interviewer``, ``all_speakers``, ``table`` or ``embedder``.

        Returns
        -------
        Result
        """
        options = SegmentOptions(segments, speaker, channel, **segment_options)
        selection = options.resolve_selection(path)
        return self.model.require_usable_model().classify_path(
            path, selection, options.participant_resolver.open_audio
        )

    def timeline(
        self,
        path: Pathlike,
        output: Pathlike | None = None,
        overwrite: bool = False,
        **segment_options: Any,
    ) -> list[WindowPrediction]:
        """Return the prediction for each window of a clear recording.

        Arguments
        ---------
        path : str or Path
            A recording.
        output : str or Path, optional
            The table to write. A ``.png`` plot is written beside it.
        overwrite : bool
            Whether to replace an existing ``output``.
        **segment_options
            The CLI's options that select speech, such as ``interviewer``.

        Returns
        -------
        list of WindowPrediction
            Each has a ``start`` and an ``end`` in seconds, and a ``result``.
        """
        options = SegmentOptions(**segment_options)
        _, predictions = classify_windows(
            self.model.require_usable_model(),
            path,
            options.resolve_selection(path),
            options.participant_resolver.open_audio,
            output,
            overwrite,
        )
        return predictions

    def classify_folder(
        self,
        source: Paths,
        output: Pathlike | None = None,
        overwrite: bool = False,
        **segment_options: Any,
    ) -> dict[str, Result]:
        """Classify all files in ``source``.

        If any file fails, ``PrivacyError`` is raised after the others finish.

        Arguments
        ---------
        source : str, Path or a list of them
            Clear or protected files, or directories of them.
        output : str or Path, optional
            The table of predictions to write, for ``reveal``.
        overwrite : bool
            Whether to replace an existing ``output``.
        **segment_options
            The CLI's options that select speech, such as ``interviewer``.

        Returns
        -------
        dict
            Each file's ``Result``, by its path relative to the directory.
        """
        results, batch_result = classification.classify_files(
            self.model.require_usable_model,
            source,
            output,
            overwrite,
            SegmentOptions(**segment_options),
        )
        batch_result.raise_for_failures()
        return results

    def classify_blind(
        self, source: Paths, output: Pathlike, overwrite: bool = False
    ) -> BatchResult:
        """Write an encrypted prediction for each blind file, for ``reveal``.

        If any file fails, ``PrivacyError`` is raised after the others finish.

        Arguments
        ---------
        source : str, Path or a list of them
            Blind files, or directories of them.
        output : str or Path
            The output directory.
        overwrite : bool
            Whether to replace the predictions of another model.

        Returns
        -------
        BatchResult
        """
        return classification.classify_blind(
            self.model.require_usable_model(), source, output, overwrite
        ).raise_for_failures()

    def classify_batch(
        self, wavs: Waveforms, wav_lens: Lengths = None
    ) -> Prediction:
        """Classify 16 kHz waveforms.

        Arguments
        ---------
        wavs : torch.Tensor or np.ndarray
            [batch, time] or [time].
        wav_lens : torch.Tensor, np.ndarray or list, optional
            Each row's length relative to the longest.

        Returns
        -------
        out_prob : torch.Tensor
            [batch, classes] log-probabilities; for regression, [batch, 1]
            values.
        score : torch.Tensor
            [batch]: the entry of ``out_prob`` for the predicted class.
        index : torch.Tensor
            [batch]: the predicted class, or -1 where there is no speech.
        text_lab : list of str
            The labels.
        """
        model = self.model.require_usable_model()
        results = [
            model.attach_status(model.classify_audio(source))
            for source in open_batch(wavs, wav_lens)
        ]
        return self._convert_results(results)

    def classify_file(
        self, path: Pathlike, savedir: Pathlike | None = None
    ) -> Prediction:
        """Classify ``path``, with the return values of ``classify_batch``."""
        return self._convert_results([self.classify(path)])

    def encode_batch(
        self,
        wavs: Waveforms,
        wav_lens: Lengths = None,
        normalize: bool = False,
    ) -> torch.Tensor:
        """Return the head's input for each waveform, as [batch, 1, size].

        This is TAAC's code, or SISA's mean features. For clear audio it has no
        noise, so it is not private. A waveform without speech gives zeros.
        ``normalize`` is ignored.
        """
        codes = [self.model.encode_audio(s) for s in open_batch(wavs, wav_lens)]
        return torch.stack(codes).unsqueeze(1)

    def forward(self, wavs: Waveforms, wav_lens: Lengths = None) -> Prediction:
        """Return ``classify_batch(wavs, wav_lens)``."""
        return self.classify_batch(wavs, wav_lens)

    def load_audio(
        self, path: Pathlike, savedir: Pathlike | None = None
    ) -> torch.Tensor:
        """Decode the local file ``path`` to 16 kHz mono samples."""
        return torch.from_numpy(read_audio(path)).to(self.model.device)

    def unlearn(
        self,
        speakers: SpeakerIds,
        dry_run: bool = False,
        caches: Sequence[Pathlike] = (),
        reference: str = "",
        verify: bool = False,
        results: bool = True,
    ) -> Receipt:
        """Remove speakers from the workspace that this model was loaded from.

        The classifier then loads the new model, with the same ``overrides``.

        Arguments
        ---------
        speakers : str or list of str
            The speaker IDs, as in the corpus.
        dry_run : bool
            Whether to only return a preview of the receipt.
        caches : list of str or Path
            Additional feature caches to purge, such as one that was moved.
        reference : str
            An identifier for the request, which its statement shows.
        verify : bool
            Whether to retrain from scratch, compare the weights, and search
            for the speakers. A failure raises ``PrivacyError``.
        results : bool
            Whether to evaluate the new model, for its card and report.

        Returns
        -------
        Receipt
        """
        # Imported here, so that classifying does not import the trainers.
        from speechbrain_privacy.inference.unlearning import unlearn
        from speechbrain_privacy.workspace.directory import Workspace

        workspace = Workspace.require_from_model_path(self.source)
        hardware = get_hardware_name(str(self.device))
        is_same_hardware = workspace.record.device in (None, hardware)
        device = str(self.device) if is_same_hardware else None
        options = dry_run, caches, reference, verify, results, device
        try:
            return unlearn(workspace.directory, speakers, *options)
        finally:  # A failed verification has also replaced the model.
            if not dry_run:
                self._replace_model(bundle.load_bundle(workspace.directory))

    def _replace_model(self, model_bundle: bundle.Bundle) -> None:
        """Load ``model_bundle`` with this classifier's options and device."""
        model_bundle = modules.apply_overrides(model_bundle, self.overrides)
        with trust.allow_imports(self.source, self.trust_code):
            model = self.MODEL.from_bundle(model_bundle)
        model.force = self.model.force
        model.front_end.precision = self.model.front_end.precision
        self.mods.update(modules.build_modules(model.to(self.device)))
        self.hparams = SimpleNamespace(**modules.build_hparams(model))

    def push_to_hub(
        self,
        repo_id: str,
        private: bool = True,
        dry_run: bool = False,
        erase_history: bool = False,
        force: bool = False,
    ) -> publishing.PublishResult:
        """Upload only the bundle that this model was loaded from.

        Arguments
        ---------
        repo_id : str
            The repository, as "owner/name".
        private : bool
            Whether the repository must be private.
        dry_run : bool
            Whether to only list the files, without uploading them.
        erase_history : bool
            Whether to delete all earlier revisions. This is required if they
            were trained on a speaker who has since been unlearned.
        force : bool
            Whether to publish a model that was not shown to beat chance.

        Returns
        -------
        PublishResult
        """
        from speechbrain_privacy.workspace import publication

        with publication.lock_for_publishing(self.source, force):
            return publishing.publish_bundle(
                self.source, repo_id, private, dry_run, erase_history
            )

    def _convert_results(self, results: list[Result]) -> Prediction:
        """Convert ``results`` to the return values of ``classify_batch``."""
        labels = list(self.model.task.labels)
        device = self.model.device
        rows = [list(r.scores.values()) or [torch.nan] for r in results]
        scores = torch.tensor(rows, dtype=torch.float64)
        out_prob = (scores.log() if labels else scores).float().to(device)
        indices = []
        for result in results:
            if not result.windows:
                indices.append(-1)
            else:
                indices.append(labels.index(str(result.label)) if labels else 0)
        index = torch.tensor(indices, device=device)
        score = out_prob[torch.arange(len(out_prob), device=device), index]
        return out_prob, score, index, [str(r.label) for r in results]
