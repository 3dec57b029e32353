"""Any sequence of complete and interrupted runs gives one payload per input."""

import os
import shutil
import tempfile
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from support.files import read_chunks, read_directory
from support.pipeline_files import CountingEncoder, read_originals

from speechbrain_privacy import keygen
from speechbrain_privacy.crypto.keys import load_identities
from speechbrain_privacy.formats.seal_reader import SealReader
from speechbrain_privacy.pipelines.encryption import encrypt_files
from speechbrain_privacy.pipelines.options import OutputOptions
from speechbrain_privacy.pipelines.segment_options import SegmentOptions
from speechbrain_privacy.utils.files import get_cache_root

OUTPUT_NAMES = st.sampled_from(["random", "named", "detached"])


class EncryptMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        directory = self.stack.enter_context(tempfile.TemporaryDirectory())
        self.stack.enter_context(
            mock.patch.dict(os.environ, XDG_CACHE_HOME=f"{directory}/cache")
        )
        self.root = Path(directory)
        self.input_directory = self.root / "in"
        self.input_directory.mkdir()
        self.key_path = self.root / "owner.key"
        keygen(self.key_path)
        self.encoder = CountingEncoder()
        self.payloads_by_hash = defaultdict(set)
        self.add_recording(0)
        self.add_recording(1)

    def teardown(self):
        self.stack.close()

    def encrypt_inputs(self, name, overwrite):
        keep_names, detach = name == "named", name == "detached"
        return encrypt_files(
            lambda: self.encoder,
            self.input_directory,
            OutputOptions(
                self.root / name, self.key_path, keep_names, overwrite
            ),
            10,
            detach,
            SegmentOptions(),
        )

    @rule(level=st.integers(0, 3))
    def add_recording(self, level):
        """Write a constant signal. A repeated ``level`` gives a copy."""
        index = len(os.listdir(self.input_directory))
        path = self.input_directory / f"{index}.wav"
        soundfile.write(path, np.full(160, level / 10), 16000)

    @rule(name=OUTPUT_NAMES, overwrite=st.booleans(), step=st.integers(0, 11))
    def interrupt_run(self, name, overwrite, step):
        """Interrupt just before the file operation with index ``step``."""
        remaining_steps = iter(range(step))

        def wrap_operation(operation):
            def run_operation(*arguments):
                if next(remaining_steps, None) is None:
                    raise KeyboardInterrupt
                return operation(*arguments)

            return run_operation

        operations = {
            attribute: wrap_operation(getattr(os, attribute))
            for attribute in ("fsync", "link", "replace")
        }
        with mock.patch.multiple(os, **operations), suppress(KeyboardInterrupt):
            self.encrypt_inputs(name, overwrite)

    @rule(name=OUTPUT_NAMES, overwrite=st.booleans())
    def finish_run(self, name, overwrite):
        assert not self.encrypt_inputs(name, overwrite).failures
        originals = read_originals(self.root / name, self.key_path)
        assert originals == read_directory(self.input_directory)
        files_per_input = 2 if name == "detached" else 1
        file_count = len(read_directory(self.root / name))
        assert file_count == files_per_input * len(originals)

    @rule()
    def delete_journals_of_inline_seals(self):
        if not (self.root / "detached").exists():
            shutil.rmtree(get_cache_root() / "journals", ignore_errors=True)

    @invariant()
    def check_one_payload_per_recording(self):
        identities = load_identities(self.key_path)
        for path in self.root.glob("*/*.wav"):
            if path.parent != self.input_directory:
                sha256 = SealReader(path, identities).read_original().sha256
                self.payloads_by_hash[sha256].add(read_chunks(path)[b"data"])
        for payloads in self.payloads_by_hash.values():
            assert len(payloads) == 1


TestEncryptMachine = EncryptMachine.TestCase
TestEncryptMachine.settings = settings(max_examples=15, stateful_step_count=10)
