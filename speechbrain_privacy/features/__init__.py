"""Front ends, which map recordings to feature vectors, and feature storage."""
