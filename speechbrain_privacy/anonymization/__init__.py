"""Voice conversion, and the redaction of identifying words."""
