"""Search for removed speakers in a workspace, and in those sharing a cache."""

import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.corpora.recordings import SPLITS
from speechbrain_privacy.dp.projection import PROJECTION_FILE
from speechbrain_privacy.dp.trainer import LEDGER_FILE
from speechbrain_privacy.tables.normalization import (
    get_unicode_variants,
    normalize_nfc,
)
from speechbrain_privacy.unlearning import text_search
from speechbrain_privacy.utils.errors import PrivacyError, format_error
from speechbrain_privacy.utils.files import walk_directories
from speechbrain_privacy.utils.hashing import compute_digest
from speechbrain_privacy.workspace import caches
from speechbrain_privacy.workspace import directory as layout
from speechbrain_privacy.workspace.directory import Workspace

logger = logging.getLogger(__name__)
# In this package's reports, a shorter ID would match by chance.
_MIN_REPORT_ID_LENGTH = 3
# In settings and code, a number outside strings and comments is not an ID.
_IGNORED_IN_CODE = re.compile(
    r"""("(?:\\.|[^"\\\n])*"|'[^'\n]*'|#.*)|(?<![\w/])\d[\d.]*(?![\w/.])"""
)
# In prose: dates, decimals, style sheets, images and the line of run settings.
_IGNORED_IN_PROSE = re.compile(
    r"()(?:\d{4}-\d\d-\d\d(?: [\d:,]+)?|(?<!\d)\d+\.\d+"
    r"|<style>[^<]*|;base64,[\w+/]*|Front end: [^<\n]*?\. Seed: \d+)"
)


class SearchResult(NamedTuple):
    """The result of searching a workspace and its caches."""

    traces: list[Path]
    """Files and directories that contain the speakers' data or IDs."""
    unsearched: list[Path]
    """Files and directories that could not be read."""


def find_other_workspaces(
    workspace: Workspace, speakers: Sequence[str]
) -> list[str]:
    """List the workspaces that share a cache and have any of ``speakers``."""
    cache_roots = _resolve_cache_roots(workspace)
    candidates = caches.find_candidate_workspaces(
        cache_roots, workspace.directory
    )
    speaker_ids = set(map(normalize_nfc, speakers))
    matches = []
    for candidate in map(Workspace, sorted(candidates)):
        with suppress(PrivacyError, OSError):
            directories = candidate.find_caches().directories
            shared_caches = cache_roots & set(map(Path.resolve, directories))
            stored_ids = set(map(normalize_nfc, candidate.record.recordings))
            if shared_caches and speaker_ids & stored_ids:
                matches.append(str(candidate.directory))
    return matches


def search_workspace(
    workspace: Workspace, speakers: Sequence[str], clean_paths: Collection[Path]
) -> SearchResult:
    """Search all of ``workspace`` except its receipts for ``speakers``.

    ``clean_paths`` are known to be independent of ``speakers``: the remaining
    speakers' checkpoints, and the reports that this request has written.
    """
    variants = _get_id_variants(speakers)
    store = workspace.get_feature_store()
    tensor_files = workspace.list_checkpoints() + workspace.list_speaker_files()
    expected_files = {*map(store.get_path, store.speaker_index), *clean_paths}
    traces = [path for path in tensor_files if path not in expected_files]
    traces += _search_indexes(workspace, variants)
    for speaker in store.speaker_index:
        if any(e.speaker in variants for e in store.read_examples(speaker)):
            traces.append(store.get_path(speaker))

    skipped_paths = [*tensor_files, *clean_paths, *_list_data_files(workspace)]
    skipped = set(map(_resolve_parent, skipped_paths))
    reports = set(map(_resolve_parent, list_reports(workspace)))
    # The receipt already lists the missing caches.
    cache_roots = sorted(filter(Path.exists, _resolve_cache_roots(workspace)))
    digests = set(map(compute_digest, variants))
    pattern = text_search.compile_id_pattern(variants)
    report_pattern = _compile_report_pattern(variants)
    roots = [workspace.directory.resolve(), *cache_roots]
    unsearched: list[Path] = []
    for path, relative_path in _walk_entries(roots, unsearched):
        if path in skipped:
            continue
        try:
            if path.stem in digests:
                is_trace = True
            elif path in reports:
                is_code = path.suffix in (".json", ".yaml", ".py")
                ignored = _IGNORED_IN_CODE if is_code else _IGNORED_IN_PROSE
                is_trace = text_search.search_file(
                    path, report_pattern, ignored
                )
            elif caches.is_cache_file(path, cache_roots) or (
                path.exists() and not path.is_file()
            ):
                is_trace = False
            elif pattern.search(os.fsencode(relative_path).decode("latin-1")):
                is_trace = True
            else:
                is_trace = text_search.search_file(path, pattern)
        except text_search.UnsearchableError as error:
            logger.warning("Not searched: %s", error)
            unsearched.append(path)
            continue
        if is_trace:
            traces.append(path)
    unique_traces = set(map(_resolve_parent, traces))
    return SearchResult(sorted(unique_traces), sorted(unsearched))


def has_speaker_id(text: str, speakers: Sequence[str]) -> bool:
    """Return whether ``text``, as part of a report, has any of ``speakers``."""
    pattern = _compile_report_pattern(_get_id_variants(speakers))
    return bool(pattern.search(text))


def list_reports(workspace: Workspace) -> list[Path]:
    """List this package's text files that are not indexed by speaker ID."""
    receipts = workspace.read_json(layout.RECEIPTS_FILE, [])
    code_files = workspace.record.settings.get("code files", ())
    names = [
        layout.HYPERPARAMS_FILE,
        layout.RESULTS_FILE,
        layout.REPORT_FILE,
        layout.AUDIT_SUMMARY_FILE,
        layout.LOG_FILE,
        layout.ENVIRONMENT_LOG_FILE,
        *code_files,  # SpeechBrain copies the script here.
        layout.TRAIN_LOG_FILE,
        LEDGER_FILE,
        *layout.AUDIT_FILES,
        *(f"{layout.CODE_DIRECTORY}/{name}" for name in code_files),
        *(receipt.get("statement", "") for receipt in receipts),
    ]
    paths = [workspace.directory / name for name in names]
    paths += _list_model_files(
        workspace, bundle.SETTINGS_FILE, bundle.CARD_FILE
    )
    return [path for path in paths if path.is_file()]


def _list_data_files(workspace: Workspace) -> list[Path]:
    """List the receipts, the indexes and the models' binary files."""
    names = [layout.RECEIPTS_FILE, layout.RECORD_FILE, layout.PREDICTIONS_FILE]
    paths = [workspace.directory / name for name in [*names, PROJECTION_FILE]]
    paths += map(workspace.get_manifest_path, SPLITS)
    return paths + _list_model_files(
        workspace, bundle.WEIGHTS_FILE, bundle.AUDIT_PLOT_FILE
    )


def _list_model_files(workspace: Workspace, *names: str) -> list[Path]:
    directories = [workspace.model_directory, *workspace.list_fold_models()]
    return [path / name for path in directories if path for name in names]


def _search_indexes(workspace: Workspace, speakers: set[str]) -> Iterator[Path]:
    """Yield the record, manifests and predictions that list ``speakers``."""
    speaker_fields = workspace.record.get_speaker_fields().values()
    if any(speakers.intersection(mapping) for mapping in speaker_fields):
        yield workspace.directory / layout.RECORD_FILE
    for split in SPLITS:
        rows = workspace.read_manifests(split).values()
        if any(row["speaker"] in speakers for row in rows):
            yield workspace.get_manifest_path(split)
    predictions = workspace.read_json(layout.PREDICTIONS_FILE, [])
    if any(row["speaker"] in speakers for row in predictions):
        yield workspace.directory / layout.PREDICTIONS_FILE


def _resolve_cache_roots(workspace: Workspace) -> set[Path]:
    locations = workspace.find_caches()
    return set(map(Path.resolve, locations.directories + locations.originals))


def _get_id_variants(speakers: Iterable[str]) -> set[str]:
    return {variant for s in speakers for variant in get_unicode_variants(s)}


def _compile_report_pattern(speakers: Collection[str]) -> re.Pattern[str]:
    return text_search.compile_id_pattern(speakers, _MIN_REPORT_ID_LENGTH)


def _walk_entries(
    roots: Iterable[Path], unreadable: list[Path]
) -> Iterator[tuple[Path, Path]]:
    """Yield each entry's resolved and relative path once, following symlinks.

    Directories that cannot be listed are appended to ``unreadable``.
    """

    def record_unreadable_path(error: OSError) -> None:
        logger.warning("Not searched: %s", format_error(error))
        unreadable.append(Path(error.filename))

    visited: set[Path] = set()
    for root in roots:
        for parent, directories, files in walk_directories(
            root, record_unreadable_path, visited
        ):
            resolved = parent.resolve()
            for name in directories + files:
                yield resolved / name, parent.relative_to(root) / name


def _resolve_parent(path: Path) -> Path:
    return path.parent.resolve() / path.name
