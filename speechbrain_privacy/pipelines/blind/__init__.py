"""Encrypt features, classify them homomorphically, and decrypt the answers."""
