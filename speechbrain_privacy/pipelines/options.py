"""The options that the commands pass to the pipelines."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from speechbrain_privacy.crypto.keys import Keys
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.files import Pathlike

if TYPE_CHECKING:
    from speechbrain_privacy.formats.results import Result
    from speechbrain_privacy.pipelines.segment_options import SegmentOptions
    from speechbrain_privacy.taac.model import TAAC


class OutputOptions(NamedTuple):
    """The output options of ``encrypt``, ``anonymize`` and ``reprotect``."""

    output: Pathlike
    key: Keys
    keep_names: bool = False
    overwrite: bool = False


class AnonymizationOptions(NamedTuple):
    """The options of ``anonymize`` that its encoder uses."""

    strength: float
    redact: bool
    redact_list: Pathlike | Iterable[str] | None
    redaction_directory: Path
    """Where the owner's lists of removed words are written."""
    synthesizer: Pathlike | None = None
    device: str | None = None
    embedder: str | None = None
    all_speakers: bool = False


class ClassificationOptions(NamedTuple):
    """The options of ``classify``."""

    output: Pathlike | None
    is_table_output: bool
    overwrite: bool
    segment_options: SegmentOptions
    timeline: Pathlike | None = None
    on_result: Callable[[Path, Result], object] | None = None


class ModelOptions(NamedTuple):
    """The value of ``--model``, and of the options that apply to it."""

    source: Pathlike | None = None
    device: str | None = None
    revision: str | None = None
    trust_code: bool = False
    force: bool = False

    def load_model(self) -> Any:
        """Return the model. A failed verdict raises, unless ``force``."""
        # These import torch, so they wait until the options are validated.
        from speechbrain_privacy.bundles import bundle
        from speechbrain_privacy.utils.devices import choose_device
        from speechbrain_privacy.workspace import model_loading

        stored = bundle.load_bundle(self.source, self.revision)
        model_class = model_loading.get_model_class(stored)
        model = model_loading.restore_model(
            model_class, stored, None, self.trust_code, self.force
        )
        return model.require_usable_model().to(choose_device(self.device))

    def load_taac(self) -> TAAC:
        """Return the model, or raise ``ModelError`` if it is not TAAC."""
        if not (model := self.load_model()).protects_audio:
            raise ModelError(
                f"{self.source}: a SISA model cannot protect audio; use a TAAC "
                "model, or encrypt with --blind"
            )
        return model


def resolve_output(target: Pathlike) -> Pathlike:
    """Return a ``.wav`` ``target`` as it is, and any other as a directory."""
    return target if Path(target).suffix.lower() == ".wav" else f"{target}/"
