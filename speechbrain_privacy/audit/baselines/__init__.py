"""Baseline protection methods for the audit. ``encrypt`` uses none of them."""
