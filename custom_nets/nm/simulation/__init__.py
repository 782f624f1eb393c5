"""A seeded simulator of planar renal scintigraphy that knows its truth."""
