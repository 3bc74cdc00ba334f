"""Time MediaPipe Pose full. Its own Python runs this file, and need not have floatpose."""

import json
import sys
import time

import cv2
import mediapipe
import numpy as np


def main() -> None:
    frames = np.load(sys.argv[1])
    seconds, cpu_seconds, subjects = [], 0.0, 0
    # It stamps frames at 30 fps itself, and tracks one person between detections.
    with mediapipe.solutions.pose.Pose(model_complexity=1) as pose:
        pose.process(np.zeros_like(frames[0]))  # As our estimator warms up.
        for frame in frames:
            cpu_began, began = time.process_time(), time.perf_counter()
            found = pose.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)).pose_landmarks
            seconds.append(time.perf_counter() - began)
            cpu_seconds += time.process_time() - cpu_began
            subjects += found is not None
    figures = {"seconds": seconds, "cpu_seconds": cpu_seconds, "subjects": subjects}
    print(json.dumps({"version": mediapipe.__version__, **figures}))


if __name__ == "__main__":
    main()
