"""Read turns from the JSON output of whisperX and Whisper."""

from pathlib import Path

from pydantic import BaseModel, FiniteFloat, ValidationError

from speechbrain_privacy.tables.reader import SchemaError
from speechbrain_privacy.tables.sheets import read_text
from speechbrain_privacy.tables.transcripts.turns import Turn
from speechbrain_privacy.utils.errors import CorpusError


class _Word(BaseModel):
    """One word. ``start`` and ``end`` are None if its alignment failed."""

    start: float | None = None
    end: float | None = None
    speaker: str | int | None = None


class _Segment(BaseModel):
    start: FiniteFloat
    end: FiniteFloat
    speaker: str | int | None = None
    words: list[_Word] | None = None
    text: str | None = None


class _Transcript(BaseModel):
    segments: list[_Segment]


def read_whisperx(path: Path) -> list[Turn]:
    """Return one turn per segment; other speakers' words are interruptions."""
    try:
        segments = _Transcript.model_validate_json(read_text(path)).segments
    except ValidationError as error:
        detail = error.errors()[0]
        field = ".".join(map(str, detail["loc"])) or "the document"
        message = f"{path}: not whisperX JSON ({field}: {detail['msg']})"
        if detail["type"] != "json_invalid" and len(detail["loc"]) < 2:
            raise SchemaError(message) from None
        raise CorpusError(message) from None
    return [
        Turn(
            segment.start,
            segment.end,
            "" if segment.speaker is None else str(segment.speaker),
            f"{path}, segment {number}",
            tuple(
                (word.start, word.end)
                for word in segment.words or ()
                if word.speaker not in (None, segment.speaker)
                if word.start is not None and word.end is not None
            ),
            segment.text or "",
        )
        for number, segment in enumerate(segments, start=1)
    ]
