"""A thread that looks at the running script: where it is, and where its time and memory go."""
