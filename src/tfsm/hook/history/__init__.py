"""The log of the latest steps, and writing and reading a record of them."""
