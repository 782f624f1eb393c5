"""Arithmetic that both modalities share."""
