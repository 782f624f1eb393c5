"""What both modalities read and write."""
