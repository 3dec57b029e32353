"""Load a corpus of any type, relabel it, and combine several corpora."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from speechbrain_privacy.corpora import androids, banglaser, emodb
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.corpora.daic import is_daic, load_daic
from speechbrain_privacy.corpora.librispeech import load_librispeech
from speechbrain_privacy.corpora.recordings import Corpus, format_corpus_name
from speechbrain_privacy.tables.labels import is_sentinel
from speechbrain_privacy.tables.normalization import is_missing, normalize_label
from speechbrain_privacy.tables.split_tables import TABLE_SUFFIXES
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike

logger = logging.getLogger(__name__)


def load_corpus(
    source: Pathlike,
    cache_directory: Pathlike,
    fold: int = 0,
    regression: bool = False,
    skip_speakers: Collection[str] = (),
    prefix: str = "",
    move_speakers: bool = True,
    label_column: str | None = None,
) -> Corpus:
    """Detect the type of ``source``, and pass the arguments to its loader.

    The IDs in ``skip_speakers`` include the ``prefix`` of ``combine_corpora``.
    """
    path = Path(source).expanduser()
    skipped = {s[len(prefix) :] for s in skip_speakers if s.startswith(prefix)}
    names = [child.name.lower() for child in path.glob("*")]
    has_table = any(name.endswith(TABLE_SUFFIXES) for name in names)
    if is_daic(path, has_table):
        return load_daic(path, cache_directory, regression, skipped, prefix)
    if androids.find_androids_root(path.resolve()):
        return androids.load_androids(path, fold, skipped)
    if "speakers.txt" in names and (not has_table or "test-clean" in names):
        return load_librispeech(path)
    if path.is_dir() and ("audiowav" in names or not has_table):
        stems = [p.stem for pattern in ("*", "*/*") for p in path.glob(pattern)]
        if any(map(emodb.STEM_PATTERN.fullmatch, stems)):
            return emodb.load_emodb(path, fold)
        if any(map(banglaser.STEM_PATTERN.fullmatch, stems)):
            if {stem[6:8] for stem in stems} & {"06", "07", "08"}:
                raise CorpusError(
                    f"{path}: has RAVDESS file names, whose emotion codes "
                    "differ from BanglaSER's; list the files in a table"
                )
            return banglaser.load_banglaser(path, fold)
        return load_crema_d(path, fold)
    return load_table(
        path, fold, regression, skipped, move_speakers, label_column
    )


def relabel_corpus(
    corpus: Corpus, label_map: Mapping[str, str | None] | None, strict: bool
) -> Corpus:
    """Rename classes by ``label_map``, and drop those that it maps to None.

    If ``strict``, an unknown class raises. Pass False once speakers have been
    removed, because a class may have been removed with them.
    """
    if not label_map:
        return corpus
    new_labels = {
        normalize_label(label): new_label and normalize_label(new_label)
        for label, new_label in label_map.items()
    }
    if not all(isinstance(r.target, str) for r in corpus.recordings):
        raise CorpusError("label_map requires classification, not regression")
    labels = [normalize_label(str(r.target)) for r in corpus.recordings]
    for label in sorted(new_labels.keys() - set(labels)):
        # The loader may already have dropped a missing-value code.
        is_code = is_missing(label) or is_sentinel(label)
        if strict and (new_labels[label] or not is_code):
            raise CorpusError(
                f"label_map: {corpus.name} has no class {label!r}; it has "
                + ", ".join(sorted(set(labels)))
            )
    recordings = [
        replace(recording, target=target)
        for recording, label in zip(corpus.recordings, labels, strict=True)
        if (target := new_labels.get(label, recording.target))
    ]
    defaults = dict(corpus.defaults)
    if "labels" in defaults:
        renamed = (new_labels.get(label, label) for label in defaults["labels"])
        defaults["labels"] = list(dict.fromkeys(filter(None, renamed)))
    if positive := defaults.get("positive_label"):
        defaults["positive_label"] = new_labels.get(positive, positive)
    return replace(corpus, recordings=recordings, defaults=defaults)


def combine_corpora(main: Corpus, additional: Mapping[str, Corpus]) -> Corpus:
    """Append ``additional`` to ``main``, prefixing its IDs with ``key/``."""
    if not additional:
        return main
    recordings = [
        replace(r, corpus=r.corpus or main.name) for r in main.recordings
    ]
    names_by_prefix = dict(main.names_by_prefix)
    main_targets = {recording.target for recording in main.recordings}
    for name, corpus in additional.items():
        prefix = f"{name}/"
        is_prefix_used = any(r.speaker.startswith(prefix) for r in recordings)
        if is_prefix_used or name == main.name:
            raise CorpusError(f"more_corpora: the name {name!r} is in use")
        names_by_prefix[prefix] = corpus.name
        display_name = format_corpus_name(name, corpus.recordings)
        recordings += [
            replace(
                recording,
                id=prefix + recording.id,
                speaker=prefix + recording.speaker,
                corpus=display_name,
            )
            for recording in corpus.recordings
        ]
        new_targets = {r.target for r in corpus.recordings} - main_targets
        if labels := sorted(t for t in new_targets if isinstance(t, str)):
            logger.warning("%s adds classes %s; see label_map", name, labels)
    corpus_by_path: dict[Path, str] = {}
    for recording in recordings:
        path, name = recording.path, recording.corpus
        if corpus_by_path.setdefault(path.resolve(), name) != name:
            first_name = corpus_by_path[path.resolve()]
            raise CorpusError(f"{path}: is in both {first_name!r} and {name!r}")
    corpora = [main, *additional.values()]
    licenses = {corpus.license for corpus in corpora}
    return Corpus(
        name=" + ".join([main.name, *additional]),
        credit=" ".join(dict.fromkeys(c.credit for c in corpora if c.credit)),
        recordings=recordings,
        defaults=main.defaults,
        synthetic=any(corpus.synthetic for corpus in corpora),
        license=licenses.pop() if len(licenses) == 1 else "other",
        names_by_prefix=names_by_prefix,
    )


def hold_out_corpus(corpus: Corpus, name: str | None) -> Corpus:
    """Move all recordings of the additional corpus ``name`` to test."""
    if name is None:
        return corpus
    prefixes = {prefix.casefold(): prefix for prefix in corpus.names_by_prefix}
    if not (prefix := prefixes.get(f"{name}/".casefold())):
        names = ", ".join(p[:-1] for p in corpus.names_by_prefix) or "none"
        raise CorpusError(
            f"leave_out: unknown corpus {name!r}; available: {names}"
        )
    return corpus.reassign_splits(
        lambda r: "test" if r.speaker.startswith(prefix) else r.split
    )
