"""Training components that all methods share."""
