"""Put the tool into a repository, and renew it there: `tfsm init` and `tfsm update`."""
