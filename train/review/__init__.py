"""train-review: find the frames of a keypoint log that are worth labelling."""
