"""Train the synthesizer that anonymization uses."""
