"""Readers and writers for each stored file format."""
