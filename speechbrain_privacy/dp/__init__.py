"""Differentially private training, with Opacus's Renyi accountant."""
