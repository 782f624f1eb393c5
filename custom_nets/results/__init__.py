"""The result of a case, and the output directory that stores it. Nothing here depends on a modality."""
