"""Match the owner's own words and phrases, despite a recognizer's spelling."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher, get_close_matches
from functools import cache
from pathlib import Path

from speechbrain_privacy.tables.sheets import read_text
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import Pathlike

RedactListSource = Pathlike | Iterable[str] | None
"""A UTF-8 file with one word or phrase on each line, or those entries."""
_MIN_SIMILARITY = 0.8
_MIN_FUZZY_LENGTH = 5


class RedactList:
    """The entries of ``source``, without case, accents or punctuation."""

    def __init__(self, source: RedactListSource = None) -> None:
        if isinstance(source, (str, os.PathLike)):
            name, lines = source, read_text(Path(source)).splitlines()
        else:
            name, lines = "redact_list", list(map(str, source or ()))
        self.entries = sorted(set(map(normalize_word, lines)) - {""})
        if source is not None and not self.entries:
            raise PrivacyError(f"{name}: has no word or phrase to redact")
        # Whisper can split a word of an entry in two.
        self._max_word_count = max(
            (len(line.replace("-", " ").split()) + 1 for line in lines),
            default=0,
        )

    def match_words(self, words: Sequence[str]) -> list[bool]:
        """Return whether each of ``words`` is part of an entry.

        Example
        -------
        >>> RedactList(["Zoloft"]).match_words(["I", "take", "zo", "loft."])
        [False, False, True, True]
        """
        keys = list(map(normalize_word, words))
        scores = [0.0] * len(words)
        compute_similarity = cache(self._compute_similarity)
        for count in range(1, self._max_word_count + 1):
            for start in range(len(words) - count + 1):
                window = slice(start, start + count)
                score = compute_similarity("".join(keys[window]))
                # A longer phrase must match better than its parts do.
                if score > max(scores[window]) or score == 1:
                    scores[window] = [score] * count
        return [score > 0 for score in scores]

    def _compute_similarity(self, key: str) -> float:
        """Return the similarity to the closest entry, or 0 if that is low."""
        if key in self.entries:
            return 1.0
        if len(key) < _MIN_FUZZY_LENGTH:
            return 0.0
        matches = get_close_matches(key, self.entries, 1, _MIN_SIMILARITY)
        return SequenceMatcher(None, matches[0], key).ratio() if matches else 0


def normalize_word(text: str) -> str:
    """Return the letters and digits of ``text``, without a possessive ending.

    Example
    -------
    >>> normalize_word("Zo\u00eb's,")
    'zoe'
    """
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").casefold()
    text = text.strip().rstrip('.,;:?!"').removesuffix("'s")
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text)))
