"""Find a recording's transcript in a directory."""

from collections import defaultdict
from pathlib import Path

from speechbrain_privacy.audio.segments import subtract_segments
from speechbrain_privacy.tables.normalization import normalize_name
from speechbrain_privacy.tables.reader import SchemaError
from speechbrain_privacy.tables.transcripts import daic, loading
from speechbrain_privacy.tables.transcripts.turns import Turn, get_spans
from speechbrain_privacy.utils.errors import CorpusError

_GENERIC_SUFFIXES = (".txt", ".json")
_TOLERANCE_SECONDS_PER_TURN = 0.02


class TranscriptIndex:
    """Finds transcripts by file name, and caches each directory's listing."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find_transcript(
        self, directory: Path, audio: Path, speaker: str | None = None
    ) -> Path:
        """Return the transcript in ``directory`` whose name matches ``audio``.

        If several match, those that contain ``speaker`` must have equal times.
        """
        if directory not in self._listings:
            paths_by_stem = defaultdict(list)
            for path in sorted(directory.glob("*")):
                if path.suffix.lower() in loading.TRANSCRIPT_SUFFIXES:
                    paths_by_stem[normalize_name(path.stem)].append(path)
            self._listings[directory] = paths_by_stem
        stem = normalize_name(audio.stem)
        daic_stem = stem.removesuffix("_audio") + "_transcript"
        keys = stem, normalize_name(audio.name), f"{stem}.transcript", daic_stem
        paths: list[Path] = []
        for key in dict.fromkeys(keys):
            paths += self._listings[directory].get(key, ())
        if not paths:
            raise CorpusError(f"{audio}: no transcript in {directory} matches")
        if len(paths) == 1:
            return paths[0]
        speaker = daic.PARTICIPANT if speaker is None else str(speaker)
        return _select_transcript(paths, audio, speaker)


def _select_transcript(paths: list[Path], audio: Path, speaker: str) -> Path:
    turns: dict[Path, list[Turn]] = {}
    # JSON takes precedence, because only it has word-level speakers.
    for path in sorted(paths, key=lambda path: path.suffix.lower() != ".json"):
        try:
            _, turns[path] = loading.read_turns(path, audio, speaker)
        except SchemaError:
            if path.suffix.lower() not in _GENERIC_SUFFIXES:
                raise
    spans = {path: get_spans(turns[path], speaker) for path in turns}
    spans = {path: spans[path] for path in spans if spans[path]}
    if not spans:
        for path in turns:
            if any(turn.speaker for turn in turns[path]):
                return path  # read_selection will raise and list its speakers.
        spans = {path: get_spans(turns[path], "") for path in turns}
    selected, *alternatives = spans or paths[:1]
    for path in alternatives:
        difference = subtract_segments(spans[selected], spans[path])
        difference += subtract_segments(spans[path], spans[selected])
        tolerance = _TOLERANCE_SECONDS_PER_TURN * len(spans[selected])
        if sum(end - start for start, end in difference) > tolerance:
            raise CorpusError(
                f"{audio}: {selected.parent} has {selected.name} and "
                f"{path.name}, which select different speech; remove one"
            )
    return selected
