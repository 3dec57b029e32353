"""Read turns from TalkBank's CHAT format."""

import logging
import re
from pathlib import Path

from speechbrain_privacy.tables.normalization import normalize_name
from speechbrain_privacy.tables.sheets import read_text
from speechbrain_privacy.tables.transcripts.turns import Turn
from speechbrain_privacy.utils.errors import CorpusError

logger = logging.getLogger(__name__)
# rustling returns only the first time bullet of an utterance.
_TIME_BULLET = re.compile(r"\x15(?:[^\x15]*_)?(\d+)_(\d+)-?\x15")
# Fillers, omitted words, form markers, pauses, terminators and scope brackets.
_ANNOTATION = re.compile(r"(?<!\S)[&0+]\S+|@\S+|\(\.+\)|[()<>]")
_NON_SPEECH = re.compile(r"0(\s*\[[^]]*\])*\s*[.?!]")


def read_chat(path: Path, speaker: str) -> list[Turn]:
    """Return one turn per time bullet in the CHAT file ``path``.

    ``speaker`` is a participant code such as PAR, or a unique name or role.
    """
    from rustling.chat import CHAT

    text = read_text(path)
    try:
        chat = CHAT.from_strs(
            [text], parallel=False, strict=False, mor_tier=None, gra_tier=None
        )
        utterances = [
            (utterance.participant, utterance.annotated or "")
            for utterance in chat.utterances()
            if utterance.participant
        ]
    except ValueError as error:
        raise CorpusError(f"{path}: not a CHAT transcript ({error})") from None
    key = normalize_name(speaker)
    codes = [
        participant.code
        for participant in chat.participants()
        if key in map(normalize_name, (participant.name, participant.role))
    ]
    is_code = any(normalize_name(code) == key for code, _ in utterances)
    aliases = {codes[0]: speaker} if len(codes) == 1 and not is_code else {}
    turns, untimed_count = [], 0
    for number, (code, line) in enumerate(utterances, start=1):
        if _NON_SPEECH.match(line):
            continue
        name = aliases.get(code, code)
        bullets = _TIME_BULLET.findall(line)
        if not bullets and normalize_name(name) == key:
            untimed_count += 1
        location = f"{path}, utterance {number}"
        texts = _TIME_BULLET.split(line)[::3]
        for (start, end), text in zip(bullets, texts, strict=False):
            span = int(start) / 1000, int(end) / 1000
            words = _ANNOTATION.sub("", text)
            turns.append(Turn(*span, name, location, text=words))
    if not turns:
        raise CorpusError(
            f"{path}: no CHAT utterance has a time bullet; link the "
            "transcript to the recording"
        )
    if untimed_count:
        message = "%s: excluded %d participant utterances with no time bullet"
        logger.warning(message, path, untimed_count)
    return turns
