"""What the tests and benchmarks use in place of the IDE, AWS's API and AWS's image."""
