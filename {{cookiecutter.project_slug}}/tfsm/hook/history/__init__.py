"""The flight recorder: keep the latest steps, and write them to a record at a failure."""
