"""Search a file for speaker IDs, in any supported encoding or archive."""

import bz2
import gzip
import html
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Collection, Iterator
from compression import zstd
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from speechbrain_privacy.utils.hashing import compute_digest

MAX_BYTES = 128 << 20
"""The limit on a file's size plus the size of its decompressed members."""
_MAX_DEPTH = 8
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_DS_STORE_MAGIC = b"\0\0\0\1Bud1"  # macOS directory metadata.
# A document's thumbnail and printer settings contain no additional text.
_DOCUMENT_METADATA = re.compile(
    r"(docProps|Thumbnails)/thumbnail\.\w+|\w+/printerSettings/\w+\.bin"
)
_WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_BYTE_ENCODINGS = (
    *("utf-8", "mac_roman", "cp437", "cp850", "cp874", "koi8_r"),
    *(f"cp{number}" for number in range(1250, 1259)),
    *("cp932", "euc_jp", "gb18030", "cp949", "cp950"),
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x07\x0e-\x1a\x1c-\x1f]")
_BACKSLASH_ESCAPE = re.compile(
    r"""\\{1,4}(?:u([0-9a-fA-F]{4})|[x']([0-9a-fA-F]{2})|(["/])|[bfnrt])"""
)
# An editor may split a word into runs, so only these tags separate words.
_SEPARATOR_TAG = re.compile(
    r"</?(?:\w+:)?(?:p|si|c|v|f|tab|br|td|th|li|div|h\d?)\b[^<>]*>"
)
_TAG = re.compile(r"<[^<>]*>")


class UnsearchableError(Exception):
    """A file could not be decoded as text, so it may contain any ID."""


def compile_id_pattern(
    speakers: Collection[str], min_length: int = 1
) -> re.Pattern[str]:
    """Match the digests of ``speakers``, and their IDs as whole words.

    IDs shorter than ``min_length`` match only by digest. Bytes are searched as
    Latin-1, so each ID has one variant for each supported encoding.
    """
    variants = {speaker for speaker in speakers if len(speaker) >= min_length}
    for speaker in list(variants):
        for encoding in _BYTE_ENCODINGS:
            with suppress(UnicodeEncodeError):
                variants.add(speaker.encode(encoding).decode("latin-1"))
    words = (
        f"{word}(?<![0-9A-Za-z]{word})(?![0-9A-Za-z])"
        for word in map(re.escape, sorted(variants))
    )
    return re.compile("|".join([*words, *map(compute_digest, speakers)]))


def search_file(
    path: Path,
    pattern: re.Pattern[str],
    ignored: re.Pattern[str] | None = None,
) -> bool:
    """Return whether ``path`` has ``pattern``, or raise ``UnsearchableError``.

    Each match of ``ignored`` is first replaced by its group 1.
    """
    try:
        with open(path, "rb") as stream:
            for text in _TextExtractor().extract_text(stream):
                text = ignored.sub(r"\1", text) if ignored else text
                if any(map(pattern.search, _list_variants(text))):
                    return True
    except Exception as error:  # The decoders' errors share no base class.
        raise UnsearchableError(f"{path}: {error}") from error
    return False


class _TextExtractor:
    """Decodes one file and its nested members, up to ``MAX_BYTES`` in all."""

    def __init__(self) -> None:
        self.remaining_bytes = MAX_BYTES

    def extract_text(self, stream: Any, depth: int = 0) -> Iterator[str]:
        data = stream.read(self.remaining_bytes + 1)
        self.remaining_bytes -= len(data)
        if self.remaining_bytes < 0 or depth > _MAX_DEPTH:
            raise ValueError(
                f"exceeds {MAX_BYTES} bytes or {_MAX_DEPTH} levels of nesting"
            )
        text = data.decode("latin-1")
        yield text
        if "\0" in text:  # For example, UTF-16 appended to UTF-8.
            yield text.replace("\0", "")
        if (members := _open_members(data)) is not None:
            for member in members:
                yield from self.extract_text(member, depth + 1)
        elif data.startswith(b"%PDF"):
            raise ValueError("text cannot be extracted from a PDF")
        elif data.startswith(b"\x93NUMPY"):
            raise ValueError("is a NumPy array, which may contain features")
        else:
            is_text = not _CONTROL_CHARACTER.search(text)
            for wide_text in _decode_wide_text(data):
                is_text = is_text or _is_plausible_text(wide_text)
                yield wide_text
            if not is_text and not data.startswith(_DS_STORE_MAGIC):
                raise ValueError("is neither text nor a supported archive")


def _open_members(data: bytes) -> Iterator[Any] | None:
    """Return the member streams of ``data``, or None for a non-archive."""
    stream = io.BytesIO(data)
    if data.startswith(b"PK\3\4"):
        archive = zipfile.ZipFile(stream)
        return (
            archive.open(member)
            for member in archive.infolist()
            if not _DOCUMENT_METADATA.fullmatch(member.filename)
        )
    if data.startswith(b"ustar", 257):
        tar = tarfile.open(fileobj=stream, mode="r:", ignore_zeros=True)
        return (tar.extractfile(member) for member in tar if member.isfile())
    for magic, open_compressed in _DECOMPRESSORS.items():
        if data.startswith(magic):
            return iter([open_compressed(stream)])
    return None


def _decode_wide_text(data: bytes) -> Iterator[str]:
    """Yield ``data`` decoded with each valid UTF-16 or UTF-32 codec."""
    for encoding in _WIDE_ENCODINGS:
        with suppress(UnicodeDecodeError):
            if not _CONTROL_CHARACTER.search(text := data.decode(encoding)):
                yield text


def _is_plausible_text(text: str) -> bool:
    """Return whether ``text`` starts with a BOM, or is at least half ASCII.

    Decoding alone is no evidence: short binary data is often valid UTF-16.
    """
    ascii_count = len(text.encode("ascii", "ignore"))
    return text.startswith("\ufeff") or 2 * ascii_count >= len(text)


def _list_variants(text: str) -> Iterator[str]:
    """Yield ``text`` with and without its markup and escape sequences."""
    for variant in dict.fromkeys([text, _strip_markup(text)]):
        yield variant
        if (unescaped := _unescape_text(variant)) != variant:
            yield unescaped


def _strip_markup(text: str) -> str:
    return _TAG.sub("", _SEPARATOR_TAG.sub(" ", text))


def _unescape_text(text: str) -> str:
    """Decode the escape sequences of JSON, YAML, RTF, XML and URLs."""

    def decode_escape(escape: re.Match[str]) -> str:
        code_point = escape[1] or escape[2]
        return chr(int(code_point, 16)) if code_point else escape[3] or " "

    # JSON writes a character beyond U+FFFF as a pair of surrogates.
    text = _BACKSLASH_ESCAPE.sub(decode_escape, text)
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return unquote(html.unescape(text), "latin-1")
