"""The ``classify`` command: compute an answer for each input file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from speechbrain_privacy.audio import is_audio_file
from speechbrain_privacy.formats.answers_table import is_table_path
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.pipelines import output_modes
from speechbrain_privacy.pipelines.inputs import BatchResult, InputSet, Paths
from speechbrain_privacy.pipelines.options import ClassificationOptions
from speechbrain_privacy.pipelines.segment_options import SegmentOptions
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import Pathlike


def classify_files(
    load_model: Callable[[], Any],
    sources: Paths,
    output: Pathlike | None,
    overwrite: bool,
    segment_options: SegmentOptions,
    timeline: Pathlike | None = None,
    on_result: Callable[[Path, Result], object] | None = None,
) -> tuple[dict[str, Result], BatchResult]:
    """Classify ``sources`` in the output mode that they were written in.

    ``load_model`` is called after the options are validated. Encrypted answers
    are neither returned nor passed to ``on_result``.
    """
    inputs = _list_inputs(sources)
    paths = [file.path for file in inputs.files]
    if timeline is not None:
        if is_table_path(timeline) and len(paths) > 1:
            raise PrivacyError(
                f"{timeline}: --timeline must be a directory for several inputs"
            )
        if output is not None and Path(output) == Path(timeline):
            raise PrivacyError(f"{output}: -o and --timeline must differ")
    is_table_output = output is None or is_table_path(output)
    mode = output_modes.detect_input_mode(paths, is_table_output)
    options = ClassificationOptions(
        output, is_table_output, overwrite, segment_options, timeline, on_result
    )
    return mode.classify_files(load_model, inputs, options), inputs.result


def classify_blind(
    model: Any, sources: Paths, output: Pathlike, overwrite: bool
) -> BatchResult:
    """Write an encrypted answer for each blind file into ``output``."""
    inputs = _list_inputs(sources)
    options = ClassificationOptions(output, False, overwrite, SegmentOptions())
    mode = output_modes.OUTPUT_MODES["blind"]
    mode.classify_files(lambda: model, inputs, options)
    return inputs.result


def _list_inputs(sources: Paths) -> InputSet:
    inputs = InputSet(sources, is_audio_file)
    inputs.ignore_detached_seals()
    return inputs
