"""Find introduced names, addresses, dates and long numbers in English."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

MIN_DIGIT_COUNT = 3
_UNITS = "zero one two three four five six seven eight nine".split()
_TEENS = (
    "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen "
    "nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_DIGIT_COUNTS = {
    **dict.fromkeys([*_UNITS, "oh", "o", "double"], 1),
    **dict.fromkeys([*_TEENS, *_TENS, "triple"], 2),
    **dict.fromkeys(["hundred", "thousand"], MIN_DIGIT_COUNT),
}
_DIGITS = rf"(?:\d+(?!\d)|\b(?i:{'|'.join(_DIGIT_COUNTS)})\b(?!'))"
_NUMBER_SEPARATOR = (
    r"(?:(?:(?<=hundred)|(?<=thousand)) and |\W*\b(?i:dash|uh|um)\b\W*|\W*)"
)
_NUMBER = re.compile(rf"{_DIGITS}(?:{_NUMBER_SEPARATOR}{_DIGITS})*")
_TIME_OR_PRICE = re.compile(
    r"(?:[012]?\d:[0-5]\d|1?\d\.?[0-5]\d(?= ?(?i:[ap]\.?m)\b)"
    r"|(?<=[$\u00a3\u20ac])\d{3}|\d{3}(?= dollars))"
)

_ORDINAL = (
    r"(?:(?:twenty|thirty)[ -])?(?:first|second|third|fourth|fifth|sixth"
    r"|seventh|eighth|ninth|tenth|eleventh|twelfth|twentieth|thirtieth"
    r"|[a-z]+teenth)|\d\d?(?:st|nd|rd|th)"
)
_CARDINAL = (
    rf"(?:(?:{'|'.join(_TENS)})[ -])?(?:{'|'.join(_UNITS + _TEENS + _TENS)})"
    r"|'?\d+"
)
_DAY = rf"(?i:{_ORDINAL}|{_CARDINAL})\b"
_MONTH = (
    r"(?i:january|february|april|june|july|august|september|october|november"
    r"|december)\b"
)
_VERB_MONTH = r"(?i:march|may)\b"  # These are dates only in context.
_DAY_AFTER = rf",? (?:the |of )?{_DAY}"

FUNCTION_WORDS = (
    "a about also am an and are as at back but calling can could do for from "
    "going have he hello here hey hi how i if in is it just later my no not "
    "now of oh ok okay on or please really she so sorry speaking spelled "
    "sure thank thanks that the they this to today tomorrow uh um very was "
    "we what when with yeah yes you your"
).split()
_CONTENT_WORD = rf"(?!(?i:{'|'.join(FUNCTION_WORDS)})\b)[^\W\d_][\w'-]*"
_CAPITALIZED_WORD = rf"(?=[A-Z\u00c0-\u00de]){_CONTENT_WORD}"
_TITLE = r"(?:(?i:mr|mrs|ms|dr|prof)\.?|(?i:mister)|Miss|Doctor|Professor)"
_FILLERS = rf"(?:(?:(?i:uh|um|er)|{_TITLE})\W+)*"
_NEXT_NAME = rf"(?: (?!{_TITLE} )(?:[A-Z]\. )?{_CAPITALIZED_WORD})"
_STREET = r"(?i:street|avenue|boulevard|road|lane|drive|court|square|st|ave)\b"

_PATTERNS = {
    "name": [
        rf"\b(?i:(?:(?:my|your|his|her|first|last|full|middle|maiden|the) "
        rf"|sur|\w's )name(?:'s| is| was))\W+{_FILLERS}"
        rf"(?P<match>{_CONTENT_WORD}{_NEXT_NAME}{{0,2}})",
        rf"\b(?:{_TITLE}|(?i:this is|i'm|i am|call me|named|name is"
        rf"|speaking (?:to|with))) {_FILLERS}"
        rf"(?P<match>{_CAPITALIZED_WORD}{_NEXT_NAME}?)",
        # Three or more spelled letters.
        r"(?<![\w'])(?P<match>[A-Za-z](?:[-., ]+[A-Za-z](?![\w'])){2,})",
        # An email address.
        r"(?P<match>\S+@\S+|\S+ at \w+(?:\.| dot )(?:com|org|net|edu|gov)\b)",
    ],
    "place": [
        rf"(?P<match>(?:\b{_DAY},? (?:{_CONTENT_WORD} ){{1,2}}"
        rf"|\b(?:{_CAPITALIZED_WORD} |(?i:{_ORDINAL}) ){{1,2}}){_STREET})",
    ],
    "date": [
        rf"\b(?P<match>(?:{_DAY} (?:of )?)?{_MONTH}(?:{_DAY_AFTER}){{0,2}})",
        rf"\b(?P<match>{_DAY} (?:of )?{_VERB_MONTH}(?:{_DAY_AFTER})?)",
        rf"\b(?P<match>{_VERB_MONTH}(?:{_DAY_AFTER}){{1,2}})",
        r"\b(?i:in|on|of|since|until|last|next|early|late) "
        rf"(?P<match>{_VERB_MONTH})",
        rf"\b(?i:on the) (?P<match>(?i:{_ORDINAL}))(?=[.,?!]|$)",
    ],
}
_COMPILED_PATTERNS = [
    (category, re.compile(pattern))
    for category, patterns in _PATTERNS.items()
    for pattern in patterns
]


def match_patterns(words: Sequence[str]) -> list[str]:
    """Return "name", "place", "date", "number" or "" for each of ``words``.

    Example
    -------
    >>> match_patterns("My name is sky, room four oh two".split())
    ['', '', '', 'name', '', 'number', 'number', 'number']
    """
    text = " ".join(words).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    offsets = list(accumulate(len(word) + 1 for word in words))
    categories = [""] * len(words)
    for category, (start, end) in _find_matches(text):
        first, last = (bisect_right(offsets, n) for n in (start, end - 1))
        for index in range(first, last + 1):
            categories[index] = categories[index] or category
    return categories


def _find_matches(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    for category, pattern in _COMPILED_PATTERNS:
        for match in pattern.finditer(text):
            yield category, match.span("match")
    for match in _NUMBER.finditer(text):
        is_long = _count_digits(match[0]) >= MIN_DIGIT_COUNT
        exception = _TIME_OR_PRICE.match(text, match.start())
        if is_long and not (exception and exception.end() == match.end()):
            yield "number", match.span()


def _count_digits(text: str) -> int:
    """Return the number of digits that ``text`` has when written as figures."""
    count, previous_token = 0, ""
    for token in re.findall(r"\d|[a-z]+", text.lower()):
        if not (previous_token in _TENS and token in _UNITS):
            count += 1 if token.isdigit() else _DIGIT_COUNTS.get(token, 0)
        previous_token = token
    return count
