"""What a stage plugs into the live loop."""

from rig.api import Controller
from rig.sample import Sample
from rig.ui.panel import Panel


class Stage:
    """Shows the command. The loop never calls two of the methods below at once."""

    title = ""
    keys = "q quit"

    def __init__(self, controller: Controller | None = None) -> None:
        self.controller = controller  # if given, it takes the place of the operator's own
        self.finished = False

    def begin(self, unattended: bool) -> None:
        """`unattended`: nobody can press keys."""

    def observe(self, sample: Sample) -> None:
        """Called for each frame, after its command has gone out."""

    def press(self, key: str) -> None:
        self.finished |= key == "q"

    def panel(self, sample: Sample) -> Panel:
        return Panel(bars={"command": sample.channels})
