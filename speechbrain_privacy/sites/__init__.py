"""Merge the models of several sites, and test a model on a new table."""
