"""TAAC: decompose speech into a task code and a residual; protect both."""
