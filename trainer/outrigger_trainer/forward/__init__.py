"""Forward passes that compute a shared prefix once, for sampling and for a loss."""
