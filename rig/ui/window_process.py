"""Shows the pictures that it is sent, and reports keys, until its parent ends."""

import os
import threading
import time

os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"
import pygame

from rig.child import Inbox, Tell
from rig.latest import Latest
from rig.native import without_noise
from rig.ui.keys import ESCAPE
from rig.ui.window import DEFAULT_SCALE, HEIGHT, WIDTH

TITLE = "aero-teleop"
SCALES = (0.5, 3.0)
SCREEN_SHARE = 0.85  # of its height: the rest is for a title bar, and a task bar or a dock
FULL_SCREEN_KEYS = (pygame.K_f, pygame.K_F11)
UNSEEN_DRIVERS = ("dummy", "offscreen", "evdev")  # SDL falls back on these when it finds no screen
POLL_S = 0.01
HEARTBEAT_S = 0.1


def _receive(inbox: Inbox, pictures: Latest[pygame.Surface]) -> None:
    try:
        for pixels, size in inbox:
            pictures.put(pygame.image.frombuffer(pixels, size, "BGR"))
    finally:
        os._exit(0)


def _fitting_scale(width: float, height: float) -> float:
    return min(max(min(width / WIDTH, height / HEIGHT), SCALES[0]), SCALES[1])


def _paint(window: pygame.Window, picture: pygame.Surface) -> None:
    """In the middle, keeping its shape. The next pictures come at a new size after a resize."""
    surface = window.get_surface()
    surface.fill("black")
    surface.blit(picture, picture.get_rect(center=surface.get_rect().center))
    window.flip()


def main(inbox: Inbox, tell: Tell) -> None:
    try:
        with without_noise():
            pygame.display.init()
        if pygame.display.get_driver() in UNSEEN_DRIVERS:
            raise pygame.error("no display")
        width, height = pygame.display.get_desktop_sizes()[0]
        scale = min(DEFAULT_SCALE, _fitting_scale(width, SCREEN_SHARE * height))
        size = round(scale * WIDTH), round(scale * HEIGHT)
        window = pygame.Window(TITLE, size, resizable=True, hidden=True)
    except pygame.error as reason:
        tell(no_screen=str(reason))
        return
    tell(scale=scale)
    pictures: Latest[pygame.Surface] = Latest()
    threading.Thread(target=_receive, args=(inbox, pictures), daemon=True).start()
    picture = pictures.take()
    window.show()
    window.minimum_size = round(SCALES[0] * WIDTH), round(SCALES[0] * HEIGHT)
    is_full, told_at = False, 0.0
    while True:
        if picture is not None:
            _paint(window, picture)
        keys = []
        for event in pygame.event.get():
            if event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
                keys.append(ESCAPE)
            elif event.type == pygame.KEYDOWN and event.key in FULL_SCREEN_KEYS:
                if is_full := not is_full:
                    window.set_fullscreen(desktop=True)
                else:
                    window.set_windowed()
            elif event.type == pygame.KEYDOWN:
                keys.append(event.unicode)
        if keys or time.monotonic() - told_at > HEARTBEAT_S:
            told_at = time.monotonic()
            for key in keys or [""]:
                tell(key=key, scale=_fitting_scale(*window.size))
        picture = pictures.take(POLL_S)
