"""Plan, execute, verify and document the removal of speakers."""
