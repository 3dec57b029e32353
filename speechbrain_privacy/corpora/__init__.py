"""Corpus loaders, which list recordings in speaker-disjoint splits."""
