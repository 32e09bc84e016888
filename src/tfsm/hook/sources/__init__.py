"""Where steps come from: fit(), graphs, tapes and Sessions. They emit events."""
