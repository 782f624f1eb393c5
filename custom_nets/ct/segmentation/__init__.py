"""From a scan to the network's slices, and from their logits to a mask."""
