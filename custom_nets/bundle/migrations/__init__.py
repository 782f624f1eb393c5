"""Frozen migration steps for stored bundle configs, and the code that applies them."""
