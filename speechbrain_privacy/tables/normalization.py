"""Normalize speaker IDs, labels and headers, each independently of the rest."""

import re
import unicodedata
from functools import lru_cache

# Stata and SAS write ".", ".a" to ".z" and "._".
_MISSING_VALUE = re.compile(
    r"|n[/.]?a\.?|#na|<na>|na[nt]|null|missing|\?|\.[a-z_]?|--?|[\u2013\u2014]"
)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)")
# A comma before three digits is excluded: it may be a thousands separator.
_DECIMAL_NUMBER = re.compile(r"([+-]?\d+)(?:\.|,(?!\d{3}$))(\d*?)0*")


def normalize_nfc(speaker: str) -> str:
    """Return ``speaker`` in Unicode normalization form NFC."""
    return unicodedata.normalize("NFC", speaker)


def get_unicode_variants(speaker: str) -> list[str]:
    """Return ``speaker`` and its NFC and NFD forms, without duplicates."""
    variants = [unicodedata.normalize(form, speaker) for form in ("NFC", "NFD")]
    return list(dict.fromkeys([speaker, *variants]))


def normalize_name(name: str) -> str:
    """Return ``name`` case-folded, without format characters or extra spaces.

    Example
    -------
    >>> normalize_name(" Dr.  LEE")
    'dr. lee'
    """
    folded = unicodedata.normalize("NFKC", name).casefold()
    visible = (char for char in folded if unicodedata.category(char) != "Cf")
    return " ".join("".join(visible).split())


def normalize_label(label: str) -> str:
    """Return ``label`` in lower case; a decimal loses its trailing zeros.

    Example
    -------
    >>> list(map(normalize_label, ["Sad", "1.0", "2,50", "10", "007"]))
    ['sad', '1', '2.5', '10', '007']
    """
    if match := _DECIMAL_NUMBER.fullmatch(label):
        return f"{match[1]}.{match[2]}".rstrip(".")
    return " ".join(normalize_nfc(label).lower().split())


@lru_cache(maxsize=1024)
def normalize_header(header: str) -> str:
    """Return ``header`` case-folded, without spaces or punctuation."""
    return re.sub(r"[\W_]+", "", header.casefold())


def normalize_sex(cell: str) -> str:
    """Return "f" or "m", or an empty string if ``cell`` is unrecognized."""
    if cell.lower() in ("f", "female", "woman"):
        return "f"
    return "m" if cell.lower() in ("m", "male", "man") else ""


def is_missing(cell: str) -> bool:
    """Return whether ``cell`` is empty, a marker such as NA, or an error."""
    is_marker = bool(_MISSING_VALUE.fullmatch(cell.lower()))
    return is_marker or is_spreadsheet_error(cell.upper())


def is_spreadsheet_error(cell: str) -> bool:
    """Return whether ``cell`` is a formula's error value, such as #N/A."""
    return bool(_SPREADSHEET_ERROR.fullmatch(cell))


def normalize_speaker_id(value: object) -> str:
    """Return ``value`` as a speaker ID: a stripped string in NFC."""
    return normalize_nfc(str(value).strip())
