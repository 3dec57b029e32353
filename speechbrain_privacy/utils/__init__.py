"""Errors, file I/O, hashing, devices, plugins and other shared utilities."""
