"""Data sets for scintigraphy training."""
