"""Distill a large encoder, the teacher, into a small one, the student."""
