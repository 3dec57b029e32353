"""Bundles, the public form of a model: format, model card and publishing."""
