"""The picture that every stage shows. Positions are in a 640x448 layout, drawn at any scale."""

from dataclasses import replace
from itertools import zip_longest

import cv2
import numpy as np

from rig.hand.scene import Phase, Scene
from rig.hand.self_collision import nearest_free
from rig.hand.state import Status
from rig.helpers import config, landmarks, poses
from rig.sample import Sample
from rig.sim.table import TableScene
from rig.ui.panel import Panel
from rig.ui.robot_drawing import draw_robot
from rig.ui.table_drawing import draw_table
from rig.ui.window import HEIGHT, WIDTH

Box = tuple[float, float, float, float]  # x, y, width, height
# By the number of hands: the camera's box, then each robot's.
BOXES: dict[int, list[Box]] = {
    1: [(8, 50, 400, 250), (414, 50, 218, 250)],
    2: [(170, 50, 300, 250), (8, 50, 158, 250), (474, 50, 158, 250)],
}
TABLE_BOXES: list[Box] = [(8, 50, 170, 250), (184, 50, 448, 250)]
BARS_Y, BAR_PITCH, BAR_WIDTH = 332, 19, 190
UNSURE_DEG = 25  # of doubt, beyond which a digit is drawn as if it were not followed

Colour = tuple[int, int, int]  # BGR
BACKGROUND, CARD, TRACK = (30, 25, 22), (46, 39, 35), (74, 64, 58)
TEXT, DIM, INK = (245, 242, 240), (185, 175, 168), (20, 18, 16)
GREEN, AMBER, RED, BLUE = (120, 205, 90), (60, 190, 250), (95, 95, 250), (240, 185, 90)
STATE_COLOURS = {
    "following": GREEN,
    "no hand": AMBER,
    "released": BLUE,
    "stalled": RED,
    "hot": RED,
    "fault": RED,
    "recording": (200, 130, 250),
    "correcting": (250, 170, 190),
}
OBJECT_NOTES = {
    Phase.WAITING: ("grip the {name}: {force:.1f} N", TEXT),
    Phase.HELD: ("holding the {name}: {force:.1f} N", GREEN),
    Phase.DROPPED: ("dropped: o brings it back", AMBER),
    Phase.RETURNING: ("open your hand for the {name}", AMBER),
}
WORST_FIRST = ("fault", "hot", "stalled", "released", "no hand")
WHILE_LOST = {"holding": "holding still", "opening": "easing open", "resting": "robot relaxed"}


def headline(samples: list[Sample], panel: Panel, robots: list[Status]) -> tuple[str, str]:
    """The state in a word or two, and what lies behind it. Of two hands, the worse off explains."""
    states = [_state(s, panel, robot) for s, robot in zip_longest(samples, robots)]
    if states[0] == states[-1]:
        return states[0]
    worse = min((0, 1), key=lambda hand: (_severity(states[hand][0]), not states[hand][1]))
    state, reason = states[worse]
    if state == "no hand":
        state = states[1 - worse][0]
    elif any(not robot.is_latched for robot in robots):
        reason = reason.replace("SPACE re-arms", "SPACE releases both, then re-arms")
    return state, f"{config.SIDES[worse]}: {reason}"


def _severity(state: str) -> int:
    return (*WORST_FIRST, state).index(state)


def _state(sample: Sample, panel: Panel, robot: Status | None) -> tuple[str, str]:
    if robot and robot.is_latched:
        return robot.state, f"{robot.message}. SPACE re-arms"
    if sample.problem:
        doing = WHILE_LOST.get(robot.state) if robot else None
        return "no hand", sample.problem + (f" ({doing})" if doing else "")
    return panel.activity or "following", robot.message if robot else ""


def _at_rest(joints: np.ndarray) -> Scene:
    """Where the robot would end up."""
    return Scene.estimate(nearest_free(joints, poses.DEFAULT_SAFE_RANGE[0].tolist()).joints)


class View:
    def __init__(self, scale: float, title: str, keys: str, boxes: list[Box] = BOXES[1]) -> None:
        self.scale, self._title = scale, title
        self._side = "right"
        self._camera_box, *self._robot_boxes = boxes
        self._font = cv2.FontFace("sans")
        self._canvas = np.empty((round(HEIGHT * scale), round(WIDTH * scale), 3), np.uint8)
        self._box((0, 0, WIDTH, HEIGHT), BACKGROUND)
        for box in boxes:
            self._box(box, CARD)
        for channel, name in enumerate(config.CHANNELS):
            x, y = self._bar_origin(channel)
            self._text(name, x - (100 if channel < 3 else 54), y + 11, 13)
        self._text(keys, 8, HEIGHT - 7, 13, TEXT, width=WIDTH - 16)
        self._unchanging = self._canvas.copy()

    def draw(
        self,
        samples: list[Sample],
        panel: Panel,
        robots: list[Status],
        state: tuple[str, str],
        figures: str,
    ) -> np.ndarray:
        """The picture is reused by the next call."""
        np.copyto(self._canvas, self._unchanging)
        colour = STATE_COLOURS.get(state[0], GREEN)
        warm = any(max(robot.temperatures) >= config.WARM_C for robot in robots)
        self._box((0, 0, WIDTH, 44), AMBER if warm and colour == GREEN else colour)
        end = self._text(state[0].upper(), 10, 32, 27, INK, weight=700)
        self._paragraph(state[1], end + 14, WIDTH - end - 22)
        self._camera(samples)
        for number, (sample, robot) in enumerate(zip_longest(samples, robots)):
            # With one hand, a glimpse of the other flips nothing.
            if samples[1:] or sample.followed or sample.world is None:
                self._side = sample.side
            self._robot(number, sample, panel, robot)
        if samples[1:] and panel.marks is None:
            panel = replace(panel, bars={sample.side: sample.channels for sample in samples})
        self._note(panel.note, self._camera_box)
        self._note(panel.robot_note, self._robot_boxes[0], above=24 if robots else 0)
        self._text(panel.prompt, 8, 321, 15, AMBER, width=WIDTH - 16)
        self._bars(panel)
        self._text(f"{self._title}    {figures}", 8, HEIGHT - 25, 12, DIM, width=WIDTH - 16)
        return self._canvas

    def _note(self, text: str, box: Box, above: float = 0) -> None:
        if text:
            x, y, width, height = box
            bottom = y + height - above
            self._box((x, bottom - 24, width, 24), INK)
            self._text(text, x + 8, bottom - 6, 17, GREEN, weight=700, width=width - 16)

    def _camera(self, samples: list[Sample]) -> None:
        area, image = self._area(self._camera_box), samples[0].image
        size = np.array(area.shape[1::-1])
        if image is not None:
            zoom = (size / image.shape[1::-1]).min()
            width, height = (np.array(image.shape[1::-1]) * zoom).astype(int).clip(1)
            left, top = (size - (width, height)) // 2
            area[top : top + height, left : left + width] = cv2.flip(
                cv2.resize(image, (width, height)), 1
            )
        for number, sample in enumerate(samples):
            if sample.pixels is not None:
                points = sample.pixels * (-zoom, zoom) + (left + width, top)
            elif sample.world is not None:  # a landmark source has no picture, only the skeleton
                flat = sample.world - sample.world[landmarks.MIDDLE_MCP]
                flat = flat[:, :2] / landmarks.length(flat[landmarks.WRIST]) / len(samples) ** 0.7
                points = flat * (-1, 1) * size[1] * 0.42 + size * (
                    (number + 0.5) / len(samples),
                    0.5,
                )
            else:
                continue
            self._skeleton(area, points, sample)

    def _skeleton(self, area: np.ndarray, points: np.ndarray, sample: Sample) -> None:
        points = points.clip(-1e4, 1e4).astype(np.int32)
        lines = [points[landmarks.CHAINS[1:, 1]], *points[landmarks.CHAINS]]
        small = np.ptp(points, axis=0).max() / 55  # or dots would hide a small hand
        radius = min(2.4 * self.scale, small)
        doubts = [0] * 5 if sample.doubt is None else sample.doubt
        for line, doubt in zip(lines, (0, *doubts), strict=True):
            colour = AMBER if sample.problem or doubt > UNSURE_DEG else GREEN
            cv2.polylines(area, [line], False, colour, max(1, round(radius / 1.5)), cv2.LINE_AA)
        for point in points.tolist() if radius >= 1.5 else ():
            cv2.circle(area, point, round(radius), TEXT, -1, cv2.LINE_AA)

    def _robot(self, number: int, sample: Sample, panel: Panel, robot: Status | None) -> None:
        x, y, width, height = box = self._robot_boxes[number]
        if robot and isinstance(robot.twin, TableScene):
            draw_table(self._area(box), robot.twin)
            self._note(robot.twin.note, box, above=height - 24)
            return
        if panel.joints is not None:
            scene, caption = _at_rest(panel.joints), "copy this"
        elif robot and robot.twin:
            scene, caption = robot.twin, "physics twin"
        elif robot:
            scene, caption = Scene.estimate(robot.joints), "robot, as measured"
        else:
            scene, caption = _at_rest(poses.to_joints(sample.channels)), "robot"
        draw_robot(self._area(box), scene, mirrored=self._side == "right")
        if self._robot_boxes[1:]:
            caption = f"{sample.side}: {robot.state if robot else caption}"
        if self._robot_boxes[1:] or not scene.object:
            self._text(caption, x + 6, y + 15, 12, DIM if panel.joints is None else AMBER)
        if robot:
            current, heat = max(robot.currents), max(robot.temperatures)
            strained, warm = (robot.currents > config.OVERCURRENT_MA).any(), heat >= config.WARM_C
            bottom = y + height - 6
            self._text(f"{current:.0f} mA", x + 6, bottom, 13, RED if strained else TEXT)
            self._text(f"{heat:.0f} °C", x + width - 44, bottom, 13, RED if warm else TEXT)
        if thing := scene.object:
            text, colour = OBJECT_NOTES[thing.state]
            text = text.format(name=thing.name, force=thing.force)
            self._text(
                text,
                x + 6,
                y + 16 * len(self._robot_boxes),
                14,
                colour,
                weight=700,
                width=width - 12,
            )

    def _bars(self, panel: Panel) -> None:
        height = 13 / max(len(panel.bars), 1)
        for channel in range(config.N_CHANNELS):
            x, y = self._bar_origin(channel)
            self._box((x, y, BAR_WIDTH, 13), TRACK)
            for row, values in enumerate(panel.bars.values()):
                colour = (BLUE, AMBER)[row]
                if panel.marks is not None:
                    colour = GREEN if values[channel] >= panel.marks[channel] else AMBER
                if values[channel] > 0:
                    self._box(
                        (x, y + row * height, BAR_WIDTH * min(values[channel], 1), height), colour
                    )
            if panel.marks is not None:
                self._box((x + BAR_WIDTH * panel.marks[channel], y - 2, 2, 17), TEXT)
            if panel.visited is not None:
                pitch = BAR_WIDTH / panel.visited.shape[1]
                for part in np.flatnonzero(panel.visited[channel]).tolist():
                    self._box((x + part * pitch, y + 13, pitch - 1, 3.5), GREEN)
        legend = list(zip(panel.bars, (BLUE, AMBER), strict=False)) if panel.marks is None else []
        legend += [("recorded so far", GREEN)] * (panel.visited is not None)
        left = float(self._bar_origin(0)[0])
        for name, colour in legend:
            left = self._text(name, left, BARS_Y + 3 * BAR_PITCH + 11, 13, colour) + 16

    @staticmethod
    def _bar_origin(channel: int) -> tuple[int, int]:
        """The thumb's three on the left, the four fingers on the right."""
        x, row = (108, channel) if channel < 3 else (WIDTH - 8 - BAR_WIDTH, channel - 3)
        return x, BARS_Y + row * BAR_PITCH

    def _area(self, box: Box) -> np.ndarray:
        x, y, width, height = (value * self.scale for value in box)
        return self._canvas[round(y) : round(y + height), round(x) : round(x + width)]

    def _box(self, box: Box, colour: Colour) -> None:
        area = self._area(box)
        if area.size:
            cv2.rectangle(area, (0, 0), area.shape[1::-1], colour, -1)

    def _paragraph(self, text: str, x: float, width: float) -> None:
        """In the banner: one line if it fits, else two."""
        if len(text) * 7.6 < width:
            self._text(text, x, 28, 15, INK, width=width)
        else:
            cut = text.find(" ", len(text) // 2)
            self._text(text[:cut], x, 19, 14, INK, width=width)
            self._text(text[cut + 1 :], x, 37, 14, INK, width=width)

    def _text(
        self,
        text: str,
        x: float,
        y: float,
        size: int,
        colour: Colour = TEXT,
        weight: int = 400,
        width: float = 0,
    ) -> float:
        """Returns where it ends. Given a `width`, it shrinks to fit."""
        if not text:
            return x
        text = text.encode(errors="replace").decode()  # a name that is not UTF-8 crashes OpenCV
        origin, pixels = (round(x * self.scale), round(y * self.scale)), round(size * self.scale)
        if width:
            needed = cv2.getTextSize((0, 0), text, origin, self._font, pixels, weight)[2]
            pixels = max(1, min(pixels, int(pixels * width * self.scale / max(needed, 1))))
        end = cv2.putText(self._canvas, text, origin, colour, self._font, pixels, weight)[0]
        return float(end[0] / self.scale)
