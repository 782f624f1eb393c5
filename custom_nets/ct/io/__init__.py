"""Reading CT scans and their masks."""
