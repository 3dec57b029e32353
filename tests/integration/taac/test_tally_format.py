"""What a tally file exposes, and the predictions that are decoded from it."""

import itertools
import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pyrage
import pytest
import soundfile
import torch
import yaml
from support.files import read_chunks, write_encoded_audio
from support.method_training import train_without_evaluation
from support.runners import run_cli, train_workspace

from speechbrain_privacy import PrivacyError, inference, reveal
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.corpora.combining import relabel_corpus
from speechbrain_privacy.crypto import keys
from speechbrain_privacy.formats import seal
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.inference import TAACClassifier
from speechbrain_privacy.taac import votes
from speechbrain_privacy.taac.votes import Votes

pytestmark = pytest.mark.usefixtures("disable_plots")


@pytest.fixture(scope="module")
def fast_settings(tmp_path_factory):
    """Settings for a short run with a shared feature cache."""
    cache_directory = tmp_path_factory.mktemp("features")
    return {
        "epochs": [8, 2, 2],
        "batch_size": 16,
        "cache_folder": cache_directory,
    }


@pytest.fixture(scope="module")
def corpora(corpus):
    """The synthetic corpus for each type of task."""
    values = {"anger": 20.0, "neutral": 12.0, "sadness": 3.0}
    binary = [r for r in corpus.recordings if r.target != "neutral"]
    numeric = [replace(r, target=values[r.target]) for r in corpus.recordings]
    return {
        "multiclass": corpus,
        "binary": replace(corpus, recordings=binary),
        "regression": replace(corpus, recordings=numeric),
    }


def write_speech(path, *synthesis_arguments):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, synthesize_speech(*synthesis_arguments), 16000)
    return path


def test_file_factor_includes_tally_for_no_speech(taac_classifier, monkeypatch):
    """Enumerate the model's payloads, with and without speech."""
    monkeypatch.setattr(votes, "MODEL_VOTE_COUNT", 2)
    monkeypatch.setattr(Votes, "count_random_votes", lambda *_: 3)
    triples = itertools.product(range(4), repeat=3)
    compositions = [counts for counts in triples if sum(counts) == 3]
    samples = itertools.cycle(compositions)
    monkeypatch.setattr(votes, "sample_composition", lambda *_: next(samples))
    logits = 1000 * torch.eye(3)
    recordings = [logits[:0]] + [
        logits[[first, second] * 2]
        for first, second in itertools.product(range(3), repeat=2)
    ]
    payloads = {
        taac_classifier.model.create_payload([rows], 10).pack()
        for rows in recordings
        for _ in compositions
    }
    factor = taac_classifier.leakage().compute_file_factor()
    assert factor == pytest.approx(len(payloads) / len(compositions))


def test_equal_tallies_give_indistinguishable_files(
    taac_classifier, key_path, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        Votes, "forward", lambda _, codes, __: torch.ones_like(codes).long()
    )
    loud_path = tmp_path / "alice-smith.wav"
    with soundfile.SoundFile(loud_path, "w", 16000, 1) as stream:
        stream.artist = "Alice Smith"
        stream.write(synthesize_speech(4.2, 220, seed=1))
    first, second = (synthesize_speech(1.8, 90, seed) for seed in (2, 3))
    audio = np.concatenate([first, np.zeros(80000), second]) / 20
    quiet_path = write_encoded_audio(tmp_path / "bob.opus", audio, "libopus")

    observations = []
    for input_path in (loud_path, quiet_path):
        output_path = taac_classifier.encrypt(
            input_path, tmp_path / "p.wav", key=key_path, overwrite=True
        )
        data = output_path.read_bytes()
        ciphertext = read_chunks(output_path)[b"seal"]
        start = data.index(seal.AGE_MAGIC)
        assert data[start + len(ciphertext) :] in (b"", b"\0")
        assert b"lice" not in data[: start + 400]
        assert b"Smith" not in data
        # age pads its header at random, which changes the two RIFF size fields.
        body = ciphertext[ciphertext.index(b"\n--- ") :]
        plaintext = pyrage.decrypt(ciphertext, keys.load_identities(key_path))
        observations.append((data[8 : start - 4], len(body), len(plaintext)))
    assert observations[0] == observations[1]


def test_output_is_independent_of_duration(taac_classifier, key_path, tmp_path):
    observations = set()
    for seconds in (1.5, 9, 70):
        input_path = write_speech(tmp_path / "a.wav", seconds)
        output_path = taac_classifier.encrypt(
            input_path, tmp_path / "p.wav", key_path, 10, True, True
        )
        tally = open_audio(output_path).read_noisy_payload()
        file_size = output_path.stat().st_size
        header = replace(tally, votes=0)
        observations.add((file_size, tally.votes.sum(), header))
        assert taac_classifier.read_codes(output_path).shape == (1, 3)
    assert len(observations) == 1


def test_noise_is_independent_of_global_seeds(taac_classifier):
    audio = torch.from_numpy(synthesize_speech(10))
    waveforms = []
    for _ in range(2):
        torch.manual_seed(0)
        np.random.seed(0)
        random.seed(0)
        waveforms.append(taac_classifier.encrypt_batch(audio)[0])
    assert not torch.equal(*waveforms)


@pytest.mark.parametrize("strength", [0, 4.9, 26, float("nan"), "10", None])
def test_encrypt_batch_rejects_invalid_strength(taac_classifier, strength):
    audio = torch.from_numpy(synthesize_speech())
    with pytest.raises(PrivacyError, match="from 5 to 25"):
        taac_classifier.encrypt_batch(audio, strength=strength)


def test_encode_batch_returns_mean_of_noisy_codes(taac_classifier):
    model = taac_classifier.model
    empty_branches = model.split_features(torch.empty(0))
    assert len(model.compute_payload_rows(*empty_branches)) == 0
    audio = torch.from_numpy(synthesize_speech(4, 250))
    (clean_code,) = taac_classifier.encode_batch(audio)[0]
    assert clean_code.sum().item() == pytest.approx(1)
    protected_batch = taac_classifier.encrypt_batch(audio.repeat(60, 1))
    noisy_codes = taac_classifier.encode_batch(*protected_batch)[:, 0]
    assert noisy_codes.std(0).min() > 0.05
    assert torch.allclose(noisy_codes.mean(0), clean_code, atol=0.12)


def test_model_card_states_leakage_bound(taac_classifier, taac_workspace):
    bits, factor = taac_classifier.leakage()
    card = " ".join((taac_workspace / "bundle/README.md").read_text().split())
    assert f"**{bits:.2f} bits**" in card
    assert f"**{factor:.1f} times**" in card
    assert taac_classifier.leakage(25).bits < bits
    assert bits < taac_classifier.leakage(5).bits


@pytest.mark.parametrize(
    "corpus_name, overrides",
    [
        ("multiclass", {}),
        ("binary", {}),
        ("binary", {"code": "ridge"}),
        ("regression", {"task": "regression"}),
        ("regression", {"task": "regression", "code": "ridge"}),
    ],
)
def test_intervals_cover_clear_score(
    corpora, fast_settings, tmp_path, corpus_name, overrides
):
    settings = fast_settings | overrides
    workspace = tmp_path / "run"
    train_without_evaluation(
        corpora[corpus_name], workspace, "taac", **settings
    )
    classifier = inference.load(workspace)
    model = classifier.model
    assert classifier.leakage().factor <= 2 * max(model.task.output_count, 2)
    is_covered, widths = [], []
    for pitch in (90, 130, 180, 230, 300):
        path = write_speech(tmp_path / "a.wav", 2, pitch)
        clear_scores = classifier.classify(path).scores
        rows, _ = model.encode_recording(open_audio(path))
        for _ in range(40):
            result = model.classify_payload(model.create_payload([rows], 10))
            for name, (low, high) in result.intervals.items():
                assert low <= result.scores[name] <= high
                is_covered.append(low <= clear_scores[name] <= high)
                widths.append((high - low) / model.task.std)
    assert np.mean(is_covered) > 0.93
    assert np.median(widths) < (0.7 if model.task.labels else 3)


@pytest.mark.parametrize(
    "corpus_name, task",
    [("multiclass", "classification"), ("regression", "regression")],
)
def test_unlearned_model_decodes_existing_files(
    corpora, fast_settings, key_path, tmp_path, capsys, corpus_name, task
):
    workspace = train_workspace(
        corpora[corpus_name],
        tmp_path / "run",
        "taac",
        task=task,
        **fast_settings,
    )
    classifier = inference.load(workspace)
    input_directory, output_directory = tmp_path / "in", tmp_path / "out"
    write_speech(input_directory / "a.wav", 2, 330)
    classifier.encrypt_folder(input_directory, output_directory, key_path)
    (before,) = classifier.classify_folder(output_directory).values()

    receipt = classifier.unlearn(["1001", "1002"])
    (after,) = classifier.classify_folder(output_directory).values()
    assert after.model == receipt.model_before != receipt.model_after
    assert after.scores == pytest.approx(before.scores, rel=0.15, abs=0.1)

    write_speech(input_directory / "b.wav", 2, 80)
    batch = classifier.encrypt_folder(
        input_directory, output_directory, key_path
    )
    assert (len(batch.done), len(batch.earlier)) == (1, 1)
    answers_path = tmp_path / "answers.csv"
    classifier.classify_folder(output_directory, answers_path)
    rows = reveal(answers_path, output_directory, key_path)
    assert all(row["processor_label"] for row in rows)
    capsys.readouterr()
    assert run_cli("classify", output_directory, "--model", workspace) == 0
    stderr = capsys.readouterr().err
    assert stderr.count("without noise") == 2
    assert receipt.model_before in stderr
    assert receipt.model_after in stderr


@pytest.mark.parametrize(
    "edit_config",
    [
        lambda config: config["fne"].update(spare_bits=8),
        lambda config: config["task"]["labels"].reverse(),
    ],
    ids=["weaker_noise", "reordered_labels"],
)
def test_classify_rejects_tally_from_incompatible_model(
    taac_classifier, taac_workspace, key_path, clip_path, tmp_path, edit_config
):
    bundle_directory = tmp_path / "edited"
    shutil.copytree(taac_workspace / "bundle", bundle_directory)
    settings_path = bundle_directory / "hyperparams.yaml"
    settings = bundle.read_settings(settings_path, bundle_directory)
    edit_config(settings["model"])
    settings_path.write_text(yaml.safe_dump(settings))
    edited = inference.load(bundle_directory)
    output_path = edited.encrypt(clip_path, tmp_path / "p.wav", key=key_path)
    with pytest.raises(PrivacyError, match="protected with model"):
        taac_classifier.classify(output_path)


def test_reveal_returns_noiseless_prediction(
    taac_classifier, key_path, tmp_path, capsys
):
    input_directory, output_directory = tmp_path / "in", tmp_path / "out"
    for index in range(6):
        path = write_speech(input_directory / f"{index}.wav", 3, 240)
        with open(path, "ab") as stream:
            stream.write(bytes(2 * index))  # Identical files share a payload.
    taac_classifier.encrypt_folder(
        input_directory, output_directory, key_path, strength=25
    )
    answers_path = tmp_path / "answers.csv"
    taac_classifier.classify_folder(output_directory, answers_path)
    expected = taac_classifier.classify(input_directory / "0.wav")
    rows = reveal(answers_path, output_directory, key_path)
    for row in rows:
        assert row["label"] == expected.label
        scores = {name: row[name] for name in expected.scores}
        assert scores == pytest.approx(expected.scores, abs=1e-4)
    assert len({row["processor_anger"] for row in rows}) > 3
    answers_text = answers_path.read_text()
    assert "lowest anger,highest anger" in answers_text
    for path in output_directory.iterdir():
        assert b"scores" not in b"".join(read_chunks(path).values())

    # The sealed prediction does not replace one from the processor's model.
    answers_path.write_text(answers_text.replace(",owner,", ",processor,"))
    processor_rows = reveal(answers_path, output_directory, key_path)
    expected_scores = [row["processor_anger"] for row in rows]
    assert [row["anger"] for row in processor_rows] == expected_scores
    model_source = taac_classifier.source
    run_cli("classify", output_directory, "--json", "--model", model_source)
    prediction = json.loads(capsys.readouterr().out.splitlines()[0])
    assert prediction["model"] == taac_classifier.model.fingerprint
    assert len(prediction["intervals"]) == 3


def test_reveal_uses_threshold_of_encrypting_model(
    corpus, fast_settings, key_path, clip_path, tmp_path
):
    binary_corpus = relabel_corpus(corpus, {"neutral": None}, True)
    settings = fast_settings | {"epochs": [2, 1, 1]}
    workspace = tmp_path / "run"
    train_without_evaluation(binary_corpus, workspace, "taac", **settings)
    owner, processor = (
        TAACClassifier.from_hparams(workspace, overrides={"threshold": value})
        for value in (1e-9, 1 - 1e-9)
    )
    output_path = owner.encrypt(clip_path, tmp_path / "p.wav", key_path)
    answers_path = tmp_path / "answers.csv"
    processor.classify_folder(output_path, answers_path)
    (row,) = reveal(answers_path, output_path, key_path)
    assert (row["label"], row["processor_label"]) == ("sadness", "anger")
