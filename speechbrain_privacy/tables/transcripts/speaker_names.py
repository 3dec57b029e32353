"""Parse speaker names from the text of subtitle cues, cells and labels."""

import re
from collections.abc import Sequence
from itertools import pairwise

from speechbrain_privacy.tables.normalization import normalize_name

NAME_SEPARATOR = " and "
"""Joins the names in a multi-speaker cue, so that it matches no speaker."""
_ROLE = (
    r"(?i:doctor|patient|participant|interviewer|interviewee|clinician"
    r"|therapist|client|nurse|(?:speaker|spk)[ _]?\w{1,2})"
)
_NON_SPEECH = re.compile(
    r"(laugh|sigh|cough|chuckl|sniff|cry|cries|music|noise|pause|silence"
    r"|inaudible|unintelligible|crosstalk|applause)(s|es|ing|ter)?"
    r"|clears throat|blank_audio"
)
_TURN_MARKER = r"(?:[-\u2013\u2014]|>>)"
# Matches "Name: text", "[Name] text", "(Name) text" or "Role - text".
_NAME_PREFIX = re.compile(
    rf"{_TURN_MARKER}?\s*(?:\[([^]]+)\](?::\s|:$|\s)|\(([^)]+)\)(?::\s|:$|\s)"
    rf"|({_ROLE})\s*(?:[:|\n]|{_TURN_MARKER}\s)"
    r"|([^:\n]{1,60})(?::\s|:$|\uff1a))"
)
# The speaker can change at a line break, a sentence end or a turn marker.
_TURN_BOUNDARY = re.compile(
    r"\n|(?<=[.?!\u2026])(?<!\b[DM]r\.)(?<!\bMs\.)(?<!\bMrs\.)\s+"
    rf"|\s(?={_TURN_MARKER}\s)"
)
_MAX_NAME_WORDS = 3


def is_role(name: str) -> bool:
    """Return whether ``name`` is a role, such as Doctor or SPEAKER_01."""
    return bool(re.fullmatch(_ROLE, name))


def parse_prefix(text: str) -> str:
    """Return the speaker name at the start of ``text``, or an empty string.

    Example
    -------
    >>> list(map(parse_prefix, ["Dr. Lee: Hi", "(speaker 0) Hi", "At 9:30."]))
    ['Dr. Lee', 'speaker 0', '']
    """
    match = _NAME_PREFIX.match(text)
    name = match[match.lastindex or 0].strip() if match else ""
    return "" if _NON_SPEECH.fullmatch(name.lower()) else name


def parse_speaker(label: str) -> str:
    """Return the name prefix of ``label``, or ``label`` if it has none."""
    return parse_prefix(label) or label


def remove_prefix(text: str, speaker: str) -> str:
    """Return ``text`` without a prefix that names ``speaker``.

    Example
    -------
    >>> remove_prefix("Ann: Hi", "Ann"), remove_prefix("Listen: no", "Ann")
    ('Hi', 'Listen: no')
    """
    match = _NAME_PREFIX.match(text)
    is_name = normalize_name(parse_prefix(text)) == normalize_name(speaker)
    return text[match.end() :].strip() if match and is_name else text


def assign_speakers(
    texts: Sequence[str], voice_tags: Sequence[Sequence[str]] = ()
) -> list[str]:
    """Return the speaker of each of the consecutive ``texts``.

    ``voice_tags`` are the names in each text's markup, and take precedence.
    A text with no name inherits the previous speaker, unless the transcript
    usually repeats the name. Several names are joined by ``NAME_SEPARATOR``.
    """
    prefixes = sorted(set(map(parse_prefix, texts)) - {""})
    known_name = "|".join([f"(?=[A-Z]){_ROLE}", *map(re.escape, prefixes)])
    inline_name = re.compile(rf"(?<=\s)[\[(]?({known_name})(?:[\])]|:\s)")
    voice_tags = voice_tags or [()] * len(texts)
    names = [
        list(tags) or _find_names(text, inline_name, bool(prefixes))
        for text, tags in zip(texts, voice_tags, strict=True)
    ]
    repeat_count = sum(a[-1] == b[0] != "" for a, b in pairwise(names))
    is_name_inherited = repeat_count < names.count([""])
    speakers, previous_name = [], ""
    for text, (first_name, *later_names) in zip(texts, names, strict=True):
        if not first_name and (later_names or is_name_inherited):
            is_new_turn = re.match(rf"{_TURN_MARKER}\s|>>", text)
            first_name = "" if is_new_turn else previous_name
        cue_names = [first_name]
        if later_names or re.search(r"\n-\s|\s>>", text):
            cue_names = [first_name or "?"] + (later_names or ["?"])
        speakers.append(NAME_SEPARATOR.join(dict.fromkeys(cue_names)))
        previous_name = cue_names[-1]
    return speakers if any(map(any, names)) else [""] * len(texts)


def _find_names(
    text: str, inline_name: re.Pattern[str], has_prefixes: bool
) -> list[str]:
    """Return the name prefix of ``text`` (or ""), then any later names."""
    prefix = parse_prefix(text)
    start = text.index(prefix) + len(prefix)
    matches = inline_name.finditer(text, start)
    names_by_offset = {match.start(1): match[1] for match in matches}
    for boundary in _TURN_BOUNDARY.finditer(text, start):
        name = parse_prefix(text[boundary.end() :])
        words = name.split()
        if (
            0 < len(words) <= _MAX_NAME_WORDS
            and (has_prefixes or boundary[0] == "\n")
            and not any(word[0].islower() for word in words)
            and not _TURN_BOUNDARY.search(name)
        ):
            names_by_offset[text.index(name, boundary.end())] = name
    names = [prefix] + [name for _, name in sorted(names_by_offset.items())]
    return names if len(set(map(normalize_name, names))) > 1 else [prefix]
