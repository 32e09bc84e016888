"""Keep the user's files, and in a replay the outside world, from what a script does."""
