"""A package, so that the browsers and the server stop after its last test."""
