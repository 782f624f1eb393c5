"""CT training data: the slice cache, crops, hard negative mining and self-training."""
