"""Docker: its checks, its commands and the images that jobs run in."""
