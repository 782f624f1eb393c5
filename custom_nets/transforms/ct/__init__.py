"""Transforms and inferers for CT."""
