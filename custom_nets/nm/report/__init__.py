"""A planar study's reports and figures."""
