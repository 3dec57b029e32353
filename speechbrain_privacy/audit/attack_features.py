"""Extract the attackers' features from protected files and enrolment speech."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from speechbrain_privacy.audit.attackers import Views, pool_statistics
from speechbrain_privacy.audit.methods import ProtectionMethod, TrialFile
from speechbrain_privacy.audit.trials import Durations, TrialSample
from speechbrain_privacy.corpora.recordings import Recording

_MAX_COMPONENTS = 160
_MAX_PCA_RECORDINGS = 4000


class _PcaProjection:
    """Project a method's windows with a PCA fitted to ``recordings``."""

    def __init__(
        self, method: ProtectionMethod, recordings: Sequence[Recording]
    ) -> None:
        step = len(recordings) // _MAX_PCA_RECORDINGS + 1
        rows = torch.cat([method.get_windows(r) for r in recordings[::step]])
        scale = rows.std(0) + 1e-6
        rank = min(_MAX_COMPONENTS, *rows.shape)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            _, _, components = torch.pca_lowrank(rows / scale, rank)
        basis = components / scale[:, None]
        self._project = cache(
            lambda r: (method.get_windows(r) @ basis).cpu().numpy()
        )

    def __call__(self, file: TrialFile) -> np.ndarray:
        return np.concatenate([self._project(recording) for recording in file])


class AttackFeatureExtractor:
    """Compute ``Views`` of the output of ``method``, given ``durations``.

    Wide features are reduced by a PCA that is fitted to ``train_recordings``.
    """

    def __init__(
        self,
        method: ProtectionMethod,
        train_recordings: Sequence[Recording],
        durations: Durations,
    ) -> None:
        self.method, self.durations = method, durations
        self._project_voice = _PcaProjection(method.clear, train_recordings)
        self._compute_output = method.compute_output
        self._compute_expected = method.compute_expected_output
        output_size = method.compute_output(train_recordings[:1]).shape[1]
        if output_size > _MAX_COMPONENTS:
            projection = self._project_voice
            if method is not method.clear:
                projection = _PcaProjection(method, train_recordings)
            self._compute_output = self._compute_expected = projection

    def extract_views(self, samples: Sequence[TrialSample]) -> Views:
        """Protect the files of ``samples``, and pool each sample's outputs."""
        rows = []
        for sample in samples:
            outputs = [self._compute_output(file) for file in sample.files]
            sizes = [self._get_file_size(file) for file in sample.files]
            mean, detail = pool_statistics(outputs, sizes)
            rows.append(
                (mean, detail, sample.speaker, sample.sex, sample.side, ())
            )
        return Views(*map(np.array, zip(*rows, strict=True)))

    def add_enrolments(
        self, samples: Sequence[TrialSample], views: Views
    ) -> tuple[list[TrialSample], Views]:
        """Prepend clear enrolments to ``samples`` and to their ``views``.

        An enrolment is the noise-free output for one side of a speaker. It
        shares the ID "speaker/side" with the samples of the opposite side.
        """
        side_indices = defaultdict(list)
        for index, sample in enumerate(samples):
            side_indices[sample.speaker, sample.side].append(index)
        enrolments, rows = [], []
        for (speaker, side), indices in side_indices.items():
            sample = samples[indices[0]]
            enrolments.append(sample)
            mean = views.mean[indices].mean(0)
            if self.method.is_randomized:
                files = [file for i in indices for file in samples[i].files]
                means = [self._compute_expected(file).mean(0) for file in files]
                mean = np.mean(means, axis=0)
            detail = views.detail[indices].mean(0)
            voice = self._project_voice(sample.side_recordings).mean(0)
            rows.append(
                (mean, detail, f"{speaker}/{side}", sample.sex, 0, voice)
            )
        enrolment_views = Views(*map(np.array, zip(*rows, strict=True)))
        test_views = views._replace(
            speaker=np.array([f"{s.speaker}/{1 - s.side}" for s in samples]),
            side=np.ones_like(views.side),
            voice=np.zeros((len(samples), len(voice)), voice.dtype),
        )
        return [*enrolments, *samples], enrolment_views.concatenate(test_views)

    def _get_file_size(self, file: TrialFile) -> float:
        return self.method.get_file_size(sum(self.durations[r] for r in file))
