"""The patterns and the redact list. Brackets mark the expected matches."""

import re

import pytest

from speechbrain_privacy import PrivacyError
from speechbrain_privacy.anonymization.patterns import match_patterns
from speechbrain_privacy.anonymization.redact_list import RedactList


def parse_example(text):
    """Return the words of ``text``, and whether each is in brackets."""
    pairs = [
        (word, part.startswith("["))
        for part in re.split(r"(\[.*?\])", text)
        for word in part.strip("[]").split()
    ]
    return map(list, zip(*pairs, strict=True))


@pytest.mark.parametrize(
    ("category", "text"),
    [
        ("name", "my name is [sky] and i lost my card"),
        ("name", "My name\u2019s, uh, Mrs. [Anna Lee Brown.] How are you?"),
        ("name", "I saw Dr. [Okafor] today. This is [Bo Li] Thank you"),
        ("name", "That is [J-O-N,] or [J. O. N.] at [jo@example.org]"),
        ("place", "I live at [9 elm street,] near [Fifth Avenue.]"),
        ("date", "Born on the [3rd of May, 1985,] or [june twenty first]"),
        ("date", "It was in [March.] I came on the [twelfth.]"),
        ("number", "Call [715-139-0787.] Or [7, 3, 2, 0,] please"),
        ("number", "it is [six oh six dash double five] okay"),
        ("number", "in [nineteen eighty four] or [two thousand and six]"),
        ("", "My name is on the card. I am sad, and this is bad."),
        ("", "I may march on Sunday at 9:30 for twenty five minutes."),
        ("", "It is eleven o'clock, and no one's here."),
        ("", "Open 9.30 a.m. to 530 PM for $128, or 105 dollars."),
        ("number", "Pay [$12,500] to [930] amber"),
        ("", "One or two of 75 people. Oh, I miss them. I am a driver."),
    ],
)
def test_match_patterns_finds_only_marked_words(category, text):
    words, is_marked = parse_example(text)
    expected = [category if flag else "" for flag in is_marked]
    assert match_patterns(words) == expected


@pytest.mark.parametrize(
    "text",
    [
        "I take [Sertralin,] at [st] [marys] hospital",
        "ask [Jo Fitzgerald] about [ZOE'S] [sertra line]",
        "a zoo in a certain line",
    ],
)
def test_redact_list_tolerates_case_accents_and_spelling(text, tmp_path):
    path = tmp_path / "list.txt"
    entries = "sertraline\r\n\r\nSt. Mary\r\nJo Fitzgerald\r\nZo\u00eb"
    path.write_text(entries, "utf-8-sig")
    words, expected = parse_example(text)
    assert RedactList(path).match_words(words) == expected


@pytest.mark.parametrize(
    ("data", "cause"), [(b"\n -\n", "has no word"), (b"\xff\xfe", "not UTF-8")]
)
def test_redact_list_rejects_unusable_file(data, cause, tmp_path):
    (path := tmp_path / "list.txt").write_bytes(data)
    with pytest.raises(PrivacyError, match=f"list.txt: {cause}"):
        RedactList(path)
