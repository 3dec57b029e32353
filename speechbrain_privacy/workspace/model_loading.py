"""Build a model from a bundle for the commands and the Python interface.

This module does not import SpeechBrain, which would double the start-up time.
"""

import logging
from typing import Any

from speechbrain_privacy.bundles.bundle import BRAIN_KIND, Bundle
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.bundles.trust import allow_imports
from speechbrain_privacy.formats.results import BETTER_THAN_CHANCE
from speechbrain_privacy.sisa.model import SISA
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.utils.errors import ModelError

logger = logging.getLogger(__name__)


def get_model_class(bundle: Bundle) -> type[StoredModel]:
    """Return the model class for ``bundle.kind``, or raise ``ModelError``."""
    for model_class in (TAAC, SISA):
        if model_class.kind == bundle.kind:
            return model_class
    if bundle.kind == BRAIN_KIND:
        raise ModelError(
            f"{bundle.name}: was trained by fit_sharded, so only its recipe "
            "can run it; use speechbrain_privacy.load_brain"
        )
    raise ModelError(f"{bundle.name}: unknown kind of model {bundle.kind!r}")


def restore_model(
    model_class: type[StoredModel],
    bundle: Bundle,
    run_opts: Any,
    trust_code: bool,
    force: bool,
) -> Any:
    """Build the model in ``bundle`` on the CPU; warn unless it beat chance."""
    with allow_imports(bundle.name, trust_code):
        model = model_class.from_bundle(bundle)
    model.force = force
    if model.verdict != BETTER_THAN_CHANCE:
        logger.warning(
            "%s: the model's verdict is %r; do not act on its predictions",
            bundle.name,
            model.verdict,
        )
    model.front_end.apply_bundle_metadata(bundle.metadata)
    model.front_end.apply_run_options(run_opts)
    return model
