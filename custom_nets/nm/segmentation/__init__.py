"""From a planar study to the network's images, and from their logits to a mask."""
