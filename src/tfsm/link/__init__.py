"""The tunnel between the IDE and the debugger in the container, over `docker exec`."""
