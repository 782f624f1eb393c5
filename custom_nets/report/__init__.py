"""Pages and figures that both modalities share."""
