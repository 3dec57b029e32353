"""Read the headerless formats with one turn per line: RTTM and Audacity."""

import re
from collections.abc import Iterator
from pathlib import Path

from speechbrain_privacy.tables.rows import ColumnLayout, Row
from speechbrain_privacy.tables.sheets import read_text
from speechbrain_privacy.tables.transcripts import turns
from speechbrain_privacy.tables.transcripts.speaker_names import parse_speaker
from speechbrain_privacy.utils.errors import CorpusError

_AUDACITY_LINE = re.compile(r"\s*\d[\d.,]*\t\d[\d.,]*(\t|\n|$)")
# The recording and the speaker may contain spaces, so anchor on the numbers.
_RTTM_LINE = re.compile(
    r"SPEAKER\s+(?P<recording>.+)\s+\S+\s+"
    r"(?P<start>-?\d\S*)\s+(?P<duration>-?\d\S*)\s+[^\d\s]\S*\s+[^\d\s]\S*\s+"
    r"(?P<speaker>.+?)(\s+(<?NA>?|\d\.\d+|[\d.]+(?=\s+<NA>$))(\s+\S+)?)?",
    re.IGNORECASE,
)


def read_rttm(path: Path, audio: Path) -> list[turns.Turn]:
    """Return the turns that the RTTM file ``path`` lists for ``audio``."""
    columns = list(_RTTM_LINE.groupindex)
    layout = ColumnLayout(columns)
    rows = []
    for location, line in _enumerate_lines(path, read_text(path)):
        if line.upper().split()[0] != "SPEAKER":
            continue
        if not (match := _RTTM_LINE.fullmatch(line.strip())):
            raise CorpusError(
                f"{location}: not an RTTM line; expected SPEAKER recording "
                "channel start duration <NA> <NA> speaker <NA> <NA>"
            )
        cells = [match[name].strip() for name in columns]
        rows.append(Row(location, cells, layout).require_cells(columns))
    rows = turns.select_recording(rows, "recording", path, audio)
    return turns.make_turns(rows, [row["speaker"] for row in rows], "duration")


def read_audacity(path: Path) -> list[turns.Turn] | None:
    """Return the turns in ``path``, or None if it is not Audacity labels."""
    if not _AUDACITY_LINE.match(text := read_text(path)):
        return None
    layout = ColumnLayout(["start", "end", "label"])
    rows = []
    for location, line in _enumerate_lines(path, text):
        # A line with a backslash has the frequency range of the previous label.
        if not line.startswith("\\"):
            row = Row(location, [c.strip() for c in line.split("\t")], layout)
            rows.append(row.require_cells(["start", "end"]))
    labels = [row["label"] for row in rows]
    return turns.make_turns(
        rows, list(map(parse_speaker, labels)), texts=labels
    )


def _enumerate_lines(path: Path, text: str) -> Iterator[tuple[str, str]]:
    for line_number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            yield f"{path}, line {line_number}", line
