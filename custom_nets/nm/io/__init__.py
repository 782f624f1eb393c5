"""Reading planar studies and their masks."""
