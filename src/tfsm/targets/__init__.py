"""Where a job runs: in a container, in this process or in the cloud."""
