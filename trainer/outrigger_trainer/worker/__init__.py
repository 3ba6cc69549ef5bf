"""The worker: leases a batch, trains on it a saved step at a time, and registers the result."""
