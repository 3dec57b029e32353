"""The ``demo`` command: run one recording through each output mode."""

import filecmp
import itertools
import math
import tempfile
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

import numpy as np
import soundfile

from speechbrain_privacy.audio import SAMPLE_RATE, read_blocks
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.cli.commands import load_taac, parse_segment_options
from speechbrain_privacy.crypto.keys import keygen
from speechbrain_privacy.inference import Result, TAACClassifier
from speechbrain_privacy.pipelines.anonymization import anonymize
from speechbrain_privacy.pipelines.blind.homomorphic_classification import (
    HomomorphicClassifier,
)
from speechbrain_privacy.pipelines.encryption import encrypt_blind
from speechbrain_privacy.pipelines.revealing import reveal
from speechbrain_privacy.utils.errors import ModelError, PrivacyError
from speechbrain_privacy.utils.files import atomic_write

_MAX_PRINTED_ROWS = 5


def handle_demo(args: Namespace) -> int:
    """Generate a key, then run one recording through the three modes."""
    directory = Path(args.output or _find_unused_directory())
    if directory.exists() and any(directory.iterdir()):
        raise PrivacyError(f"{directory}: is not empty; choose a new directory")
    taac = TAACClassifier.from_model(load_taac(args), {"device": args.device})
    original = Path(args.file) if args.file else _write_sample(directory)
    protected = directory / "protected.wav"
    anonymized = directory / "anonymized.wav"
    restored = directory / f"restored{original.suffix}"
    options = asdict(parse_segment_options(args))
    clear_result = taac.classify(original, **options)

    # The key must not remain in the output directory.
    with tempfile.TemporaryDirectory() as key_directory:
        key = Path(key_directory, "owner.key")
        public_key = keygen(key)
        taac.encrypt(original, protected, public_key, **options)
        blind_report = _run_blind_steps(args, taac, original, directory, key)
        anonymized_report = _run_anonymized_steps(
            args, taac, original, anonymized, key
        )
        taac.decrypt(protected, restored, key)
    if not filecmp.cmp(original, restored, shallow=False):
        raise PrivacyError(f"{restored}: differs from {original}")
    plot_path = directory / "spectrograms.png"
    panels = {"The owner's recording": original, "Protected": protected}
    if anonymized.exists():
        panels["Anonymized"] = anonymized
    _plot_spectrograms(panels, plot_path)

    print("THE OWNER holds the recording and a key (made for this demo only)")
    print(f"  Recording   {_format_file(original)}")
    if not args.file:
        print("              synthesised syllables: the label means nothing")
    print(f"  Public key  {public_key}")
    print(f"  Label       {_format_scores(clear_result)}")
    print("\nTHE PROCESSOR gets one file, and no key")
    print(f"  File        {_format_file(protected)}: tones and sealed original")
    codes = taac.read_codes(protected)
    print(f"  Code        {len(codes)} x {codes.shape[1]} noisy numbers")
    for row in codes[:_MAX_PRINTED_ROWS].tolist():
        print(" " * 14 + " ".join(f"{value:+.2f}" for value in row))
    if len(codes) > _MAX_PRINTED_ROWS:
        print(" " * 14 + "...")
    print(f"  Label       {_format_scores(taac.classify(protected))}")
    if leakage := taac.leakage():
        bits = math.log2(leakage.compute_file_factor())
        print(f"  Leak        {bits:.1f} bits at most, besides the file's size")
    print("\nTHE OWNER opens the seal with the key")
    print(f"  Restored    {_format_file(restored)}: identical, byte for byte")
    print("\nBLIND SCREENING, in which the processor learns no label either")
    print(*blind_report, sep="\n")
    print("\nANONYMIZED SPEECH, which any model or listener can use")
    print(*anonymized_report, sep="\n")
    print(f"\nBefore and after: {plot_path}")
    print(f"{directory} contains the clear recording, so keep it private.")
    return 0


def _run_blind_steps(
    args: Namespace,
    taac: TAACClassifier,
    original: Path,
    directory: Path,
    key: Path,
) -> list[str]:
    """Encrypt, classify and reveal in blind mode, and return a report."""
    blind_wav, answers = directory / "blind.wav", directory / "answers"
    try:
        HomomorphicClassifier(taac.model)
    except ModelError as error:
        return [f"  Skipped     {error}"]
    encrypt_blind(
        original,
        blind_wav,
        key,
        taac.source,
        device=args.device,
        revision=args.revision,
        trust_code=args.trust_code,
        **asdict(parse_segment_options(args)),
    )
    taac.classify_blind(blind_wav, answers)
    (row,) = reveal(answers, blind_wav, key, force=args.force)
    answer_path = next(answers.iterdir())
    return [
        f"  Owner       {_format_file(blind_wav)}: encrypted features and seal",
        f"  Processor   {_format_file(answer_path)}: an encrypted answer",
        f"  Owner       decrypts it with the key: {row['label']}",
    ]


def _run_anonymized_steps(
    args: Namespace,
    taac: TAACClassifier,
    original: Path,
    anonymized: Path,
    key: Path,
) -> list[str]:
    """Anonymize and classify ``original``, and return a report."""
    try:
        anonymize(
            original,
            anonymized,
            key,
            redact=bool(args.file),  # The synthesised sample has no words.
            redactions=key.parent,
            device=args.device,
            **asdict(parse_segment_options(args)),
        )
    except PrivacyError as error:
        return [f"  Skipped     {error}"]
    result = taac.classify(anonymized, all_speakers=True)
    contents = "another voice, no names," if args.file else "another voice"
    return [
        f"  Owner       {_format_file(anonymized)}: {contents} and seal",
        f"  Processor   hears it as speech: {_format_scores(result)}",
    ]


def _find_unused_directory() -> Path:
    names = itertools.chain(["demo"], (f"demo-{n}" for n in itertools.count(2)))
    return next(Path(name) for name in names if not Path(name).exists())


def _write_sample(directory: Path) -> Path:
    path = directory / "sample.wav"
    with atomic_write(path) as stream:
        samples = synthesize_speech(4.0)
        soundfile.write(stream, samples, SAMPLE_RATE, format="WAV")
    return path


def _format_file(path: Path) -> str:
    return f"{path} ({path.stat().st_size:,} bytes)"


def _format_scores(result: Result) -> str:
    if not result.windows or not isinstance(result.label, str):
        return str(result.label)
    ranked = sorted(result.scores.items(), key=lambda pair: -pair[1])
    scores = ", ".join(f"{name} {score:.0%}" for name, score in ranked[:3])
    return f"{result.label} ({scores})"


def _plot_spectrograms(panels: dict[str, Path], target: Path) -> None:
    """Plot the first ten seconds of each file, with one colour scale."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5 * len(panels), 4), layout="constrained")
    all_axes = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, path) in zip(all_axes, panels.items(), strict=True):
        samples = next(read_blocks(path))
        samples = np.pad(samples, (0, max(1024 - len(samples), 0)))
        with np.errstate(divide="ignore"):
            *_, image = axes.specgram(
                samples, NFFT=512, Fs=SAMPLE_RATE, noverlap=384, cmap="magma"
            )
        image.set_clim(-110, -35)
        axes.set(title=title, xlabel="Time (s)", facecolor="black")
    all_axes[0].set_ylabel("Frequency (Hz)")
    figure.colorbar(image, ax=all_axes, label="Power (dB/Hz)")
    with atomic_write(target) as stream:
        figure.savefig(stream, format="png", dpi=110)
