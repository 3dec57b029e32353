"""SISA++ for a user's ``Brain``, ``dataio_prep`` and YAML file."""
