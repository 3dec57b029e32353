"""A recipe's output directory: its files, caches and migrations."""
