"""An ID is found in any encoding, or the file is reported as unsearchable."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from compression import zstd
from urllib.parse import quote

import numpy as np
import pytest

from speechbrain_privacy.unlearning import text_search


def create_zip(data, name="member"):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return stream.getvalue()


def create_tar(data):
    stream = io.BytesIO()
    member = tarfile.TarInfo("member")
    member.size = len(data)
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def create_document(text):
    """Return a DOCX-like archive with one XML run per character of ``text``."""
    runs = "".join(f"<w:r><w:t>{character}</w:t></w:r>" for character in text)
    return create_zip(f"<w:p>Before</w:p><w:p>{runs}</w:p>".encode())


ENCODERS = {
    **{
        encoding: lambda text, encoding=encoding: text.encode(encoding)
        for encoding in ("utf-8", "utf-16", "utf-16-be", "utf-32", "gb18030")
    },
    **{
        module.__name__: lambda text, module=module: module.compress(
            text.encode() * 50
        )
        for module in (gzip, bz2, lzma, zstd)
    },
    "json": lambda text: json.dumps(text).encode(),
    "json in json": lambda text: json.dumps(json.dumps(text)).encode(),
    "xml": lambda text: text.encode("ascii", "xmlcharrefreplace"),
    "url": lambda text: quote(text).encode(),
    "docx": create_document,
    "nested": lambda text: create_tar(create_zip(text.encode("utf-16") * 50)),
}


@pytest.fixture
def search_bytes(tmp_path):
    def write_and_search(data, speaker="1001"):
        path = tmp_path / "file"
        path.write_bytes(data)
        pattern = text_search.compile_id_pattern([speaker])
        return text_search.search_file(path, pattern)

    return write_and_search


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
@pytest.mark.parametrize("speaker", ["1001", "Zoë", "site/𠮷田"])
def test_search_file_matches_only_whole_words(search_bytes, encode, speaker):
    assert search_bytes(encode(f"Withdrew:\n{speaker}\n"), speaker)
    assert not search_bytes(encode(f"x{speaker}\n{speaker}0\n"), speaker)


@pytest.mark.parametrize(
    "speaker, encoding",
    [("Zoë", "cp1252"), ("Zoë", "mac_roman"), ("Иван", "cp1251")],
)
def test_search_file_matches_legacy_code_pages(search_bytes, speaker, encoding):
    assert search_bytes(f"{speaker};ill".encode(encoding), speaker)


def test_search_file_matches_non_ascii_utf_16(search_bytes):
    assert search_bytes("Иван".encode("utf-16"), "Иван")
    assert search_bytes("吉田".encode("utf-16"), "吉田")


def test_search_file_accepts_binary_metadata(search_bytes):
    assert not search_bytes(create_zip(bytes(9), "docProps/thumbnail.jpeg"))
    assert not search_bytes(b"\0\0\0\1Bud1\0\0")


@pytest.mark.parametrize(
    "data",
    [
        b"%PDF-1.7\n",
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        create_zip(bytes(99)),
        create_zip(b"text" * 99)[:-9],
        gzip.compress(b"text" * 99)[:-9],
        gzip.compress(b" " * 100_001),
    ],
    ids=[
        "pdf",
        "png",
        "binary member",
        "truncated zip",
        "truncated gzip",
        "too large",
    ],
)
def test_search_file_rejects_undecodable_file(search_bytes, data, monkeypatch):
    monkeypatch.setattr(text_search, "MAX_BYTES", 100_000)
    with pytest.raises(text_search.UnsearchableError, match="file: "):
        search_bytes(data)


@pytest.mark.parametrize(
    "value, has_header", [(0.3, True), (0.3, False), (1.0, True)]
)
def test_search_file_rejects_array_that_is_valid_utf_16(
    search_bytes, value, has_header
):
    # In UTF-16-BE, the bytes of 1.0 are "<". The first value contains the
    # byte 0x01, so the data is not text in a single-byte encoding.
    array = np.array([0.7505] + [value] * 200, "<f2")
    stream = io.BytesIO()
    np.save(stream, array)
    data = stream.getvalue() if has_header else array.tobytes()
    assert data.decode("utf-16-be")
    with pytest.raises(text_search.UnsearchableError, match="file: "):
        search_bytes(data)


def test_search_file_matches_non_ascii_utf_16_without_bom(search_bytes):
    assert search_bytes("Иван".encode("utf-16-le"), "Иван")


def test_search_file_accepts_non_ascii_utf_16_with_bom(search_bytes):
    assert not search_bytes("Иван".encode("utf-16"))
