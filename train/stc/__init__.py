"""STC-Net: what is likely of a pose, and of its motion."""
