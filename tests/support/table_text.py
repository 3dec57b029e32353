"""A Hypothesis strategy for labels, speaker IDs and file names."""

from hypothesis import strategies as st

NAMES = st.one_of(
    st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1),
    # These resemble the answers table's reserved headers, or a formula.
    st.sampled_from(["path", "Model", "lowest a", "a", "=1", "score of a"]),
)
