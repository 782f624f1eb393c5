"""`kidneyseg review`: a local server, and its page in `static/`."""
