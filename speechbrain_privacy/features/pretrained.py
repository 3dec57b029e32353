"""The base class of front ends that load pretrained weights."""

from functools import cached_property
from typing import Any

from speechbrain_privacy.features.checkpoints import (
    PINS,
    Checkpoint,
    FetchFile,
    Files,
    fetch_checkpoint,
)
from speechbrain_privacy.features.front_end import WEIGHTS_CHECKSUM, FrontEnd


class PretrainedFrontEnd(FrontEnd):
    """A front end whose features depend on the files at its ``source``.

    A subclass defines ``fetch_files``, and loads from ``checkpoint.files``.
    The files' checksum is recorded in training, and verified afterwards.
    """

    source: str
    """A directory, or a Hub ID."""

    def fetch_files(self, fetch_file: FetchFile) -> Files:
        """Fetch every file that the features depend on.

        Arguments
        ---------
        fetch_file : callable
            Maps a file name in ``source`` to a local path.

        Returns
        -------
        dict
            The local paths, by file name.
        """
        raise NotImplementedError

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The files, which are fetched and verified on first use."""
        return fetch_checkpoint(
            self.source, self.fetch_files, self.weights_checksum
        )

    def get_pinned_config(self) -> dict[str, Any]:
        """Return ``config``, with the checksum of a source that has no pin."""
        if self.weights_checksum or self.source in PINS:
            return self.config
        return self.config | {WEIGHTS_CHECKSUM: self.checkpoint.checksum}
