"""The ``speechbrain-privacy`` command."""
