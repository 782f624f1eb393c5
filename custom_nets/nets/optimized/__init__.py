"""Optimised layers and mixed precision. Each layer is numerically equivalent to its reference implementation."""
