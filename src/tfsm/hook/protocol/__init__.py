"""What the hook's rooms share, and all of the hook that the launcher may import."""
