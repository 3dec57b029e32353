"""Extract the participant's words from their turns in a transcript."""

import re
from collections.abc import Sequence

from speechbrain_privacy.audio.segments import Cue
from speechbrain_privacy.tables.transcripts.speaker_names import remove_prefix
from speechbrain_privacy.tables.transcripts.turns import Turn

# Sounds such as <laughter> or [noise], and unintelligible speech.
_MARKUP = re.compile(r"<[^<>]*>|\[[^][]*\]|\b(xxx+|yyy|www)\b")
_PLACEHOLDERS = {"sounding", "speech", "speaking", "talk", "turn", "x"}


def create_cues(turns: Sequence[Turn]) -> tuple[Cue, ...]:
    """Return the text of those ``turns`` that no other speaker interrupts.

    A label that only marks speech, such as a name or a number, is not text.
    """
    cues = []
    for turn in turns:
        text = remove_prefix(turn.text, turn.speaker).strip()
        is_label = text == turn.speaker or text.casefold() in _PLACEHOLDERS
        if (
            any(map(str.isalpha, text))
            and not is_label
            and not turn.interruptions
            and turn.start < turn.end
        ):
            words = " ".join(_MARKUP.sub(" ", text).split())
            cues.append(Cue(turn.start, turn.end, words))
    return tuple(sorted(cues))
