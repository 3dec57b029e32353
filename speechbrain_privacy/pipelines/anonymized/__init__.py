"""The anonymized output mode: speech in other voices, without names."""
