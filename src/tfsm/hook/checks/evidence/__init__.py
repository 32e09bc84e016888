"""What several checks reason with."""
