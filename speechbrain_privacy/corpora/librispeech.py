"""Load LibriSpeech as a source of neutral speech from many speakers."""

from pathlib import Path

from speechbrain_privacy.corpora.recordings import (
    Corpus,
    Recording,
    format_corpus_name,
)
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike

CREDIT = (
    "LibriSpeech, by Panayotov, Chen, Povey and Khudanpur (2015), CC BY 4.0; "
    "it has no emotion labels, and its reading is taken as neutral."
)


def load_librispeech(directory: Pathlike) -> Corpus:
    """Load LibriSpeech from ``directory``, with ``test-clean`` as test split.

    The train split has one utterance per speaker of ``train-clean-100``. A
    recording's ``sentence`` is its transcript.
    """
    root = Path(directory).expanduser().resolve()
    with open(root / "SPEAKERS.TXT", encoding="utf-8-sig") as stream:
        rows = [[cell.strip() for cell in line.split("|")] for line in stream]
    sexes = {row[0]: row[1].lower() for row in rows if len(row) > 1}
    sentences = {}
    for transcript in root.glob("test-clean/*/*/[!.]*.trans.txt"):
        for line in transcript.read_text("utf-8").splitlines():
            utterance_id, _, sentence = line.partition(" ")
            sentences[utterance_id] = sentence

    recordings = []
    for subset, split in (("train-clean-100", "train"), ("test-clean", "test")):
        if not (root / subset).is_dir():
            raise CorpusError(f"{directory}: has no {subset} subdirectory")
        for speaker_directory in sorted((root / subset).glob("[0-9]*")):
            paths = sorted(speaker_directory.glob("*/[!.]*"))
            paths = [p for p in paths if p.suffix in (".flac", ".opus")]
            recordings += [
                Recording(
                    id=path.stem,
                    path=path,
                    speaker=speaker_directory.name,
                    target="neutral",
                    split=split,
                    sex=sexes.get(speaker_directory.name, ""),
                    sentence=sentences.get(path.stem, ""),
                    is_attributed=True,
                )
                for path in (paths if split == "test" else paths[:1])
            ]
    name = format_corpus_name("LibriSpeech", recordings)
    return Corpus(name, CREDIT, recordings, license="cc-by-4.0")
