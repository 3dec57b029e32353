"""Metrics, significance tests, baselines and the test report."""
