"""Run every attack and utility measurement on every protection method."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from speechbrain_privacy.audit import (
    likelihood,
    robustness,
    speaker_splits,
    trials,
    utility,
)
from speechbrain_privacy.audit.attack_features import AttackFeatureExtractor
from speechbrain_privacy.audit.attackers import Views, load_attackers
from speechbrain_privacy.audit.attribute_inference import infer_attribute
from speechbrain_privacy.audit.baselines.methods import PaperMethod
from speechbrain_privacy.audit.baselines.registry import BASELINE_METHODS
from speechbrain_privacy.audit.baselines.speech_methods import SpeechMethod
from speechbrain_privacy.audit.linking import (
    merge_feature_sets,
    run_linking_attacks,
)
from speechbrain_privacy.audit.methods import (
    LabelOnlyMethod,
    ProtectionMethod,
    TAACMethod,
)
from speechbrain_privacy.audit.recognizers import (
    AudioTransform,
    SpeakerVerifier,
    Transcriber,
)
from speechbrain_privacy.audit.trials import CLIPS, SHORT_FILES, TrialSample
from speechbrain_privacy.corpora import librispeech
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.formats.noise_strength import (
    DEFAULT_STRENGTH,
    MAX_STRENGTH,
    MIN_STRENGTH,
    validate_strength,
)
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.utils.errors import CorpusError

logger = logging.getLogger(__name__)
_FORMAT_VERSION = 2


@dataclass
class AuditConfig:
    """The data, methods and attacks of an audit.

    Arguments
    ---------
    corpus : Corpus
        Labelled speech. The model must not be trained on its test speakers.
    strength : float
        The noise strength to attack.
    full : bool
        Add more strengths, protected enrolment, WER and robustness tables.
    voices : sequence of Corpus
        Extra speakers, to attack or to train the attackers on.
    transfer : Corpus, optional
        Another task, for which a new head is trained.
    peers : sequence of str
        Keys of ``BASELINE_METHODS``.
    paper : dict, optional
        The settings of ``hparams/taac_paper.yaml``, to train that baseline.
    verifier : str, optional
        The name of a pretrained speaker verifier.
    transcriber : str, optional
        The name of the Whisper model that transcribes ``voices``.
    contrast : sequence of str
        The two labels of the speaker-level task.
    conditions : sequence of str
        The keys of ``trials.SAMPLERS`` to attack, including ``trials.CLIPS``.
    """

    corpus: Corpus
    strength: float = DEFAULT_STRENGTH
    full: bool = False
    voices: Sequence[Corpus] = ()
    transfer: Corpus | None = None
    peers: Sequence[str] = ()
    paper: dict[str, Any] | None = None
    verifier: str | None = None
    transcriber: str | None = None
    contrast: Sequence[str] = ("neutral", "sadness")
    conditions: Sequence[str] = tuple(trials.SAMPLERS)


class AuditRunner:
    """An audit of ``model`` under ``config``, with features from ``cache``."""

    def __init__(
        self, model: TAAC, config: AuditConfig, cache: FeatureCache
    ) -> None:
        self.model, self.config = model, config
        self.strength = validate_strength(config.strength)
        speaker_splits.validate_test_speakers(model, config.corpus)
        # Fail on an unknown label or a missing model before the slow steps.
        model.task.encode_targets([r.target for r in config.corpus.recordings])
        self.attackers = load_attackers()
        self.clear = ProtectionMethod(model, cache)
        self.verifier = self.transcriber = None
        if config.verifier:
            self.verifier = SpeakerVerifier(config.verifier, str(model.device))
        if config.full and config.voices and config.transcriber:
            self.transcriber = Transcriber(config.transcriber)
        self.durations: dict[Recording, float] = {}
        self.progress = tqdm(disable=True)
        self._load_recordings()
        self._assemble_samples()

    def run(self) -> dict[str, Any]:
        """Return the contents of ``audit.json``, which has no speaker ID."""
        config, methods = self.config, self._create_methods()
        step_count = len(methods) * (len(self.samples) + 1)
        with tqdm(
            desc="Auditing", total=step_count, unit="step", smoothing=0
        ) as self.progress:
            results = {m.name: self._evaluate_method(m) for m in methods}
        corpora = [config.corpus, *config.voices, config.transfer]
        credits = dict.fromkeys(c.credit for c in corpora if c and c.credit)
        return {
            "format": _FORMAT_VERSION,
            **speaker_splits.describe_model(self.model, config.corpus),
            "strength": self.strength,
            "labels": list(self.model.task.labels),
            "corpus": config.corpus.name,
            "trials": self._count_speakers(),
            "transfer_corpus": config.transfer and config.transfer.name,
            "credits": list(credits),
            "verifier": config.verifier,
            "methods": results,
        }

    def _load_recordings(self) -> None:
        """Extract features, and assign the recordings with speech to roles."""
        corpus = self.config.corpus
        self.recordings = self._select_speech(corpus.name, corpus.recordings)
        self.train = [r for r in self.recordings if r.split != "test"]
        self.test = [r for r in self.recordings if r.split == "test"]
        chunks = trials.chunk_single_recordings(self.recordings, self.durations)
        self.trial_corpora = {
            corpus.name: self._select_speech("Chunks", chunks)
        }
        self.extra_train: list[Recording] = []
        for corpus in self.config.voices:
            if corpus.name in self.trial_corpora:
                raise CorpusError(
                    f"{corpus.name}: duplicate corpus name; the data and every "
                    "--voices corpus need different names"
                )
            recordings = speaker_splits.split_extra_corpus(self.model, corpus)
            recordings = self._select_speech(corpus.name, recordings)
            if any(recording.split == "test" for recording in recordings):
                self.trial_corpora[corpus.name] = recordings
            else:
                self.extra_train += recordings
        self.transfer = []
        if transfer := self.config.transfer:
            self.transfer = self._select_speech(
                transfer.name, transfer.recordings
            )

    def _select_speech(
        self, progress_title: str, recordings: Sequence[Recording]
    ) -> list[Recording]:
        """Return the ``recordings`` that have speech, and store durations."""
        new_recordings = [r for r in recordings if r not in self.durations]
        for recording in tqdm(
            new_recordings, progress_title, unit="file", delay=2, mininterval=1
        ):
            if len(self.clear.get_windows(recording)):
                duration = trials.get_duration(recording, self.clear.cache)
                self.durations[recording] = duration
        return [r for r in recordings if r in self.durations]

    def _assemble_samples(self) -> None:
        """Sample each corpus under each condition that yields trials."""
        main_corpus = self.config.corpus.name
        self.samples: dict[tuple[str, str], list[TrialSample]] = {}
        for corpus, recordings in self.trial_corpora.items():
            for condition in self.config.conditions:
                samples = trials.assemble_samples(
                    recordings, self.durations, trials.SAMPLERS[condition]
                )
                if trials.group_test_speakers(samples):
                    self.samples[corpus, condition] = samples
            if corpus != main_corpus and (corpus, CLIPS) not in self.samples:
                logger.warning(
                    "%s: has too few test speakers to attack", corpus
                )
        if not self.train or (main_corpus, CLIPS) not in self.samples:
            raise CorpusError(
                f"{main_corpus}: an audit needs training speakers, and two or "
                "more test speakers of one sex, each with one long recording, "
                "or several of different sentences"
            )

    def _create_methods(self) -> list[ProtectionMethod]:
        methods, strengths = [self.clear], {self.strength}
        if self.config.full:
            methods.append(LabelOnlyMethod(self.clear))
            strengths |= {MIN_STRENGTH, DEFAULT_STRENGTH, MAX_STRENGTH}
        methods += [
            TAACMethod(self.clear, strength) for strength in sorted(strengths)
        ]
        methods += [BASELINE_METHODS[n](self.clear) for n in self.config.peers]
        if self.config.paper:
            logger.info("Training the paper's TAAC")
            methods.append(
                PaperMethod(self.clear, self.train, self.config.paper)
            )
        return methods

    def _count_speakers(self) -> dict[str, dict[str, int]]:
        """Return the speaker counts of each corpus that has linking trials."""
        chunks = set(self.trial_corpora[self.config.corpus.name])
        chunks -= set(self.recordings)
        counts = {}
        for corpus in (self.config.corpus, *self.config.voices):
            samples = [
                s for (c, _), s in self.samples.items() if c == corpus.name
            ]
            if samples:
                counts[corpus.name] = {
                    "speakers": len(corpus.group_by_speaker()),
                    **trials.count_attacked_speakers(samples, chunks),
                }
        return counts

    def _evaluate_method(self, method: ProtectionMethod) -> dict[str, Any]:
        self.progress.set_postfix_str(method.name)
        results = self.run_attacks(method)
        results["task"] = utility.score_task(method, self.train, self.test)
        if isinstance(method, SpeechMethod):
            results["unadapted_task"] = utility.score_unadapted_task(
                method, self.test
            )
        results["speaker_level"] = utility.score_speaker_level(
            method, self.recordings, self.config.contrast
        )
        if self.transfer:
            results["transfer"] = utility.score_transfer(method, self.transfer)
        if method.has_audio:
            results |= self._run_recognizers(method.protect_audio)
        if method.has_audio and self.config.full:
            results["distortion"] = robustness.measure_distortion(
                method, self.test
            )
        classify: robustness.AudioClassifier | None = None
        if isinstance(method, PaperMethod):
            results["published"] = self._replicate_paper(method)
            classify = method.classify_audio
        elif isinstance(method, TAACMethod):
            leakage = self.model.compute_leakage(method.strength)
            results["leakage"] = leakage and leakage._asdict()
            if method.strength == self.strength:
                classify = method.classify_audio
        if classify and self.config.full:
            task = self.model.task
            results |= robustness.measure_robustness(task, classify, self.test)
        self.progress.update()
        return results

    def run_attacks(self, method: ProtectionMethod) -> dict[str, Any]:
        """Return the results of linking, and of inferring sex and sentence."""
        results: dict[str, Any] = {"linking": {}, "sex": {}}
        feature_sets = {"": method, **method.list_feature_sets()}
        extractors = {}
        for corpus, recordings in self.trial_corpora.items():
            train = [r for r in recordings if r.split != "test"] or self.train
            extractors[corpus] = {
                name: AttackFeatureExtractor(features, train, self.durations)
                for name, features in feature_sets.items()
            }
        for (corpus, condition), samples in self.samples.items():
            # Cached features would make the ten copies identical.
            if condition != trials.REPEATED_FILE or not method.is_cached:
                linking = {}
                for name, extractor in extractors[corpus].items():
                    views = extractor.extract_views(samples)
                    linking[name] = self._link_samples(
                        extractor, condition, samples, views
                    )
                    if corpus == self.config.corpus.name and not name:
                        _add_attribute_results(
                            results, condition, samples, views
                        )
                results["linking"].setdefault(corpus, {})[condition] = (
                    merge_feature_sets(linking)
                )
            self.progress.update()
        return results

    def _link_samples(
        self,
        extractor: AttackFeatureExtractor,
        condition: str,
        samples: list[TrialSample],
        views: Views,
    ) -> dict[str, Any]:
        method = extractor.method
        tally_attacker = extra_views = None
        if isinstance(method, TAACMethod) and self.model.compute_leakage():
            tally_attacker = partial(likelihood.score_tallies, method)
        if condition not in trials.MULTI_FILE_CONDITIONS:
            sampler = trials.SAMPLERS[condition]
            extra_samples = trials.assemble_samples(
                self.extra_train, self.durations, sampler
            )
            extra_samples = [
                s._replace(speaker=f"more/{s.speaker}") for s in extra_samples
            ]
            if extra_samples:
                _, extra_views = extractor.add_enrolments(
                    extra_samples, extractor.extract_views(extra_samples)
                )
        all_samples, all_views = extractor.add_enrolments(samples, views)
        results = run_linking_attacks(
            all_views, all_samples, self.attackers, extra_views, tally_attacker
        )
        if self.config.full:
            protected_results = run_linking_attacks(
                views, samples, self.attackers
            )
            results["protected_enrolment"] = protected_results["eer"]
        return results

    def _run_recognizers(self, transform: AudioTransform) -> dict[str, Any]:
        """Apply the verifier and Whisper to the audio after ``transform``."""
        results: dict[str, Any] = {}
        if self.verifier:
            # Use the last corpus, and its longest files of up to 30 s.
            key = [k for k in self.samples if k[1] in (CLIPS, SHORT_FILES)][-1]
            metrics = self.verifier.verify_speakers(
                transform, self.samples[key]
            )
            results["verifier"] = {**metrics, "trials": ", ".join(key)}
        utterances = [
            r
            for corpus in self.config.voices
            if corpus.credit == librispeech.CREDIT
            for r in self.trial_corpora.get(corpus.name, ())
            if r.sentence and 3 <= self.durations[r] <= 10
        ]
        if self.transcriber and utterances:
            results["wer"] = self.transcriber.compute_wer(transform, utterances)
        return results

    def _replicate_paper(self, method: PaperMethod) -> dict[str, Any]:
        """Run the paper's evaluation, and then the mean-subtraction attack."""
        clips = robustness.create_noisy_clips(self.test)["Clean"]
        rows = {}
        for strength in (0, *method.hparams["strengths"]):
            classify = partial(method.classify_audio, strength=strength)
            transform = partial(method.protect_audio, strength=strength)
            rows[f"Strength {strength}" if strength else "Unencrypted"] = {
                "task": robustness.score_clips(
                    self.model.task, classify, clips
                ),
                **self._run_recognizers(transform),
            }
        attack_results = self._run_recognizers(method.compute_attacker_input)
        return rows | {"Mean subtracted, no key": attack_results}


def _add_attribute_results(
    results: dict[str, Any],
    condition: str,
    samples: list[TrialSample],
    views: Views,
) -> None:
    is_test = np.array([sample.split == "test" for sample in samples])
    features = np.hstack([views.mean, views.sizes])
    if condition in (CLIPS, SHORT_FILES):
        results["sex"][condition] = infer_attribute(
            features, views.sex, is_test
        )
    if condition == CLIPS:
        sentences = np.array(
            [sample.files[0][0].sentence for sample in samples]
        )
        results["sentence"] = infer_attribute(features, sentences, is_test)
