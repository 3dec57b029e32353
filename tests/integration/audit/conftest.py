"""Fixtures for the tests that run a complete audit."""

import pytest

from speechbrain_privacy.audit import attackers, robustness, utility


@pytest.fixture(scope="module")
def reduce_audit_iterations():
    """Shorten an audit, for tests that assert nothing about its precision."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attackers, "_NEURAL_STEP_COUNT", 5)
        patch.setattr(robustness, "_DISTORTION_CLIP_COUNT", 3)
        patch.setattr(robustness, "_CLIP_SECONDS", (5,))
        patch.setattr(utility, "_NOISE_DRAW_COUNT", 2)
        patch.setattr(utility, "_TEST_FILES_PER_LABEL", 4)
        yield
