"""outrigger's training worker, and a small local model server."""
