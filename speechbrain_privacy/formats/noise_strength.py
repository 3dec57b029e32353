"""The noise strength, which trades accuracy for privacy."""

from numbers import Real

from speechbrain_privacy.utils.errors import PrivacyError

MIN_STRENGTH, DEFAULT_STRENGTH, MAX_STRENGTH = 5, 10, 25


def validate_strength(
    strength: float,
    minimum: float = MIN_STRENGTH,
    maximum: float = MAX_STRENGTH,
) -> float:
    """Check the range of ``strength``, and round it to the stored precision."""
    if not (isinstance(strength, Real) and minimum <= strength <= maximum):
        raise PrivacyError(
            f"strength must be a number from {minimum:g} to {maximum:g}, "
            f"got {strength!r}"
        )
    return round(float(strength), 2)
