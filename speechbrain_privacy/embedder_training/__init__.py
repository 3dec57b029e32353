"""Train the speaker embedder that diarization uses."""
