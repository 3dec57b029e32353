"""Read turns from the tiers of a Praat TextGrid or an ELAN document."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from speechbrain_privacy.tables.normalization import normalize_name
from speechbrain_privacy.tables.transcripts.speaker_names import parse_speaker
from speechbrain_privacy.tables.transcripts.turns import Turn, score_match
from speechbrain_privacy.utils.errors import CorpusError

_SILENCE_LABELS = {"silent", "silence", "sil", "sp", "pause", "<p:>", "#", "_"}
_SCIENTIFIC_NUMBER = re.compile(r"(?m)(?<!\S)-?[\d.]+[eE][+-]?\d{1,3}(?=\s*$)")
_SURROGATES_TO_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}


class _Tier(NamedTuple):
    name: str
    intervals: Sequence[tuple[float, float, str]]
    participant: str = ""


def read_textgrid(path: Path, speaker: str) -> list[Turn]:
    """Return a TextGrid's turns. ``speaker`` is a tier name or a label."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    data = path.read_bytes()
    try:
        # Praat writes UTF-8, UTF-16 or Latin-1, depending on its settings.
        text = data.decode(json.detect_encoding(data), "surrogateescape")
        text = re.sub(r"\r\n?", "\n", text.translate(_SURROGATES_TO_LATIN_1))
        # praatio requires fixed-point numbers, and a trailing newline.
        text = _SCIENTIFIC_NUMBER.sub(lambda m: f"{Decimal(m[0]):f}", text)
        tiers = []
        for tier in parseTextgridStr(text + "\n")["tiers"]:
            if tier["class"] == "IntervalTier":
                intervals = [
                    (float(start), float(end), label)
                    for start, end, label in tier["entries"]
                ]
                tiers.append(_Tier(tier["name"], intervals))
    except Exception as error:  # praatio's errors share no base class.
        raise CorpusError(f"{path}: not a Praat TextGrid ({error})") from None
    return _convert_tiers(tiers, speaker, path)


def read_elan(path: Path, audio: Path, speaker: str) -> list[Turn]:
    """Return the turns on the top-level tiers of the ELAN file ``path``."""
    from pympi import Eaf

    try:
        document = Eaf(path, suppress_version_warning=True)
        origin = _find_time_origin(document.media_descriptors, path, audio)
        tiers = []
        for name in document.get_tier_names():
            attributes = document.get_parameters_for_tier(name)
            if attributes.get("PARENT_REF"):
                continue
            annotations = document.get_annotation_data_for_tier(name)
            intervals = [
                ((origin + start) / 1000, (origin + end) / 1000, label)
                for start, end, label in annotations
                if None not in (start, end)
            ]
            if intervals:
                participant = attributes.get("PARTICIPANT") or ""
                tiers.append(_Tier(name, intervals, participant))
    except OSError, CorpusError:
        raise
    except Exception as error:  # pympi's errors share no base class.
        raise CorpusError(f"{path}: not an ELAN document ({error})") from None
    return _convert_tiers(tiers, speaker, path)


def _find_time_origin(
    media_descriptors: Sequence[dict[str, Any]], path: Path, audio: Path
) -> int:
    """Return the offset of the annotations in ``audio``, in milliseconds."""
    urls = [unquote(media.get("MEDIA_URL", "")) for media in media_descriptors]
    scores = [score_match(url, audio) for url in urls]
    origins = {
        int(media.get("TIME_ORIGIN") or 0)
        for media, score in zip(media_descriptors, scores, strict=True)
        if score == max(scores)
    }
    if len(origins) > 1:
        raise CorpusError(
            f"{path}: its media files have different offsets, and none is "
            f"named {audio.name}"
        )
    return min(origins, default=0)


def _convert_tiers(tiers: list[_Tier], speaker: str, path: Path) -> list[Turn]:
    """Return turns whose speakers are tier names, participants or labels."""
    key = normalize_name(speaker)
    target_tiers = [tier for tier in tiers if normalize_name(tier.name) == key]
    if key and not target_tiers:
        target_tiers = [
            tier for tier in tiers if normalize_name(tier.participant) == key
        ]
        if len(target_tiers) > 1:
            raise CorpusError(
                f"{path}: {target_tiers[0].participant!r} has the tiers "
                f"{', '.join(repr(tier.name) for tier in target_tiers)}; "
                "select the speech tier with --speaker"
            )
    label_tiers = []
    if not target_tiers:
        for tier in tiers:
            names = (parse_speaker(label) for _, _, label in tier.intervals)
            is_only_tier = len(tiers) == 1 and not tier.participant
            if is_only_tier or key in map(normalize_name, names):
                label_tiers.append(tier)
    turns = []
    for tier in label_tiers or tiers:
        tier_speaker = speaker if tier in target_tiers else tier.name
        location = f"{path}, tier {tier.name!r}"
        for start, end, label in tier.intervals:
            if normalize_name(label) not in _SILENCE_LABELS:
                name = parse_speaker(label) if label_tiers else tier_speaker
                turns.append(Turn(start, end, name, location, text=label))
    return turns
