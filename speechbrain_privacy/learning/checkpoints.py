"""Write checkpoints atomically, and load them without executing code.

SpeechBrain's ``Checkpointer`` writes in place, and automatically restores the
latest checkpoint, which could contain an unlearned speaker.
"""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.utils.files import atomic_write


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Atomically write ``state`` to a ``.safetensors`` or ``.pt`` ``path``."""
    with atomic_write(path, overwrite=True) as stream:
        if path.suffix == ".pt":
            torch.save(state, stream)
        else:
            stream.write(safetensors.torch.save(state))


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Return the state in ``path``; raise ``WorkspaceError`` if corrupt."""
    try:
        if path.suffix == ".pt":
            return torch.load(path, "cpu", weights_only=True)
        return safetensors.torch.load_file(path)
    except SafetensorError, RuntimeError, EOFError, UnpicklingError:
        raise WorkspaceError(
            f"{path}: the file is damaged; delete it to have it recomputed"
        ) from None
