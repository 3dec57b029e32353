"""Readers and writers for spreadsheets, study tables and transcripts."""
