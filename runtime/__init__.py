"""Camera to keypoints."""
