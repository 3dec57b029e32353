"""Read turns from WebVTT and SRT subtitles."""

import re
from pathlib import Path

from speechbrain_privacy.tables.sheets import read_text
from speechbrain_privacy.tables.transcripts.speaker_names import assign_speakers
from speechbrain_privacy.tables.transcripts.turns import Turn
from speechbrain_privacy.utils.errors import CorpusError

_TIMING_LINE = re.compile(r"^\s*\d[\d:.,;]*\s*-->", re.MULTILINE)


def read_subtitles(path: Path) -> list[Turn]:
    """Return one turn per cue in the ``.vtt`` or ``.srt`` file ``path``."""
    import webvtt

    text = read_text(path)
    suffix = path.suffix[1:].lower()
    try:
        cues = webvtt.from_string(text.lstrip(), format=suffix).captions
    except webvtt.WebVTTError as error:
        raise CorpusError(f"{path}: not {suffix.upper()} ({error})") from None
    if (invalid_count := len(_TIMING_LINE.findall(text)) - len(cues)) > 0:
        raise CorpusError(f"{path}: {invalid_count} cues have invalid times")
    voice_tags = [list(dict.fromkeys(cue.voices)) for cue in cues]
    speakers = assign_speakers([cue.text.strip() for cue in cues], voice_tags)
    return [
        Turn(
            cue.start_in_milliseconds / 1000,
            cue.end_in_milliseconds / 1000,
            speakers[index],
            f"{path}, cue {index + 1}",
            text=cue.text.strip(),
        )
        for index, cue in enumerate(cues)
    ]
