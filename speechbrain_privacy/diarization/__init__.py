"""Find who speaks when, and which speaker is the participant."""
