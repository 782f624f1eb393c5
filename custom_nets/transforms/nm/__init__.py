"""Transforms for scintigraphy."""
