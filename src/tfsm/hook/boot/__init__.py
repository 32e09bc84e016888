"""From a container's start to the script's first line, and its end."""
