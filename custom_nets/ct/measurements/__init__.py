"""Volumes, lesions and flags, from a scan and its mask."""
