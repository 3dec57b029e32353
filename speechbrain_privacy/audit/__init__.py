"""Measure the privacy and the utility of a model's protected audio."""
