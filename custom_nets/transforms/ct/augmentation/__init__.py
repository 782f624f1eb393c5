"""Random changes of CT training crops, as tensor operations on a whole batch and on any device."""
