"""Time the newest MediaPipe's tracking alone, on two threads. It prints JSON.

Releases after 0.10.32 report usage to Google, so speed.py runs this in an environment of its own,
with no network. Arguments: the model, a video, and how many hands.
"""

import json
import sys
import time

import cv2
import mediapipe as mp
from mediapipe.tasks.python import BaseOptions, vision

if __name__ == "__main__":
    model = BaseOptions(model_asset_path=sys.argv[1], cpu_num_threads=2)
    options = vision.HandLandmarkerOptions(
        model, running_mode=vision.RunningMode.VIDEO, num_hands=int(sys.argv[3])
    )
    video, seconds = cv2.VideoCapture(sys.argv[2], cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), []
    with vision.HandLandmarker.create_from_options(options) as landmarker:
        while (image := video.read()[1]) is not None:
            start = time.perf_counter()
            rgb = mp.Image(mp.ImageFormat.SRGB, cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
            landmarker.detect_for_video(rgb, 33 * len(seconds))
            seconds.append(time.perf_counter() - start)
    print(json.dumps({"version": mp.__version__, "seconds": seconds}))
