"""age and BFV encryption. This package must not import torch."""
