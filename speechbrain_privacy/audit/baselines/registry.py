"""The baseline methods that ``audit --peers`` selects, by name."""

from speechbrain_privacy.audit.baselines.methods import (
    BaselineMethod,
    BlindMethod,
    ChaosMethod,
)
from speechbrain_privacy.audit.baselines.speech_methods import (
    AnonymizedMethod,
    McAdamsMethod,
)

BASELINE_METHODS: dict[str, type[BaselineMethod]] = {
    "mcadams": McAdamsMethod,
    "anonymized": AnonymizedMethod,
    "chaos": ChaosMethod,
    "blind": BlindMethod,
}
