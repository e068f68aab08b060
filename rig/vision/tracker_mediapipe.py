"""Stock MediaPipe Hand Landmarker: the reference, with its own world landmarks."""

from collections.abc import Sequence
from contextlib import nullcontext

import cv2
import mediapipe as mp
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision

from rig.native import without_noise
from rig.vision.detection import Detection
from rig.vision.model import Networks

FRAME_MS = 33  # video mode needs rising timestamps, and uses them for nothing else
SAME_HAND = 1.0  # hand sizes between one frame and the next


class MediaPipeTracker:
    def __init__(self, networks: Networks, stills: bool = False, hands: int = 2) -> None:
        """Two hands by default: with one, MediaPipe keeps to whichever it saw first."""
        mode = vision.RunningMode.IMAGE if stills else vision.RunningMode.VIDEO
        model = BaseOptions(model_asset_buffer=networks.path.read_bytes())
        options = vision.HandLandmarkerOptions(model, running_mode=mode, num_hands=hands)
        self._landmarker = vision.HandLandmarker.create_from_options(options)
        self._stills = stills
        self._timestamp_ms = 0
        self._seen_a_hand = False

    def search(self, image: np.ndarray, known: Sequence[Detection] = ()) -> list[Detection]:
        rgb = mp.Image(mp.ImageFormat.SRGB, cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
        self._timestamp_ms += FRAME_MS
        with nullcontext() if self._seen_a_hand else without_noise():  # it logs at the first hand
            if self._stills:
                result = self._landmarker.detect(rgb)
            else:
                result = self._landmarker.detect_for_video(rgb, self._timestamp_ms)
        self._seen_a_hand |= bool(result.handedness)
        height, width = image.shape[:2]
        return [
            Detection(
                np.array([(point.x, point.y, point.z) for point in world], np.float32),
                np.array([(point.x * width, point.y * height) for point in flat]),
                label.score if label.category_name == "Right" else 1 - label.score,
            )
            for world, flat, (label,) in zip(
                result.hand_world_landmarks, result.hand_landmarks, result.handedness, strict=True
            )
        ]

    def look_at(self, image: np.ndarray, near: Detection) -> Detection | None:
        hands = [hand for hand in self.search(image) if near.distance_to(hand) < SAME_HAND]
        return min(hands, key=near.distance_to, default=None)

    def follow(self, image: np.ndarray, previous: Detection, side: str) -> Detection | None:
        return self.look_at(image, previous)

    def close(self) -> None:
        self._landmarker.close()
