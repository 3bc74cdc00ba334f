"""Labels to checkpoints."""
