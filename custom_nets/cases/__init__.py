"""The cases and data sets in a user's directories, of either modality."""
