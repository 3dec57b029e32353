"""Compare front ends, heads and shard counts after unlearning, as in SISA++."""
