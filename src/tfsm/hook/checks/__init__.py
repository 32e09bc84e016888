"""One file for each diagnosis, and their dispatcher."""
