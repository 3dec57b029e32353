"""The public projections that ship with the package."""

from speechbrain_privacy.dp.projection import get_shipped_path, load_projection
from speechbrain_privacy.features.front_end import build_front_end


def test_default_front_end_has_shipped_projection():
    config = build_front_end(name="whisper", window_seconds=5).config
    _, matrix = load_projection(get_shipped_path(config))
    assert matrix.shape == (2304, 256)
