"""SISA++: sharded training with weight averaging, for exact unlearning."""
