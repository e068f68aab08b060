from dataclasses import replace

import numpy as np

from rig.api import Operator
from rig.ui.panel import Panel
from rig.ui.view import AMBER, View
from tests.support import OPEN


def test_each_doubtful_digit_is_drawn_in_amber(world):
    with Operator([world[OPEN]], "right") as operator:
        (sample,) = operator
    view, columns = View(2, "Mirror", ""), []
    for doubt in np.vstack([np.full(5, 5), 5 + 30 * np.eye(5)]):
        picture = view.draw([replace(sample, doubt=doubt)], Panel(), [], ("FOLLOWING", ""), "")
        columns.append(np.nonzero((picture == AMBER).all(axis=-1))[1])
    assert not len(columns[0])
    assert (np.diff([digit.mean() for digit in columns[1:]]) > 0).all()  # mirrored: thumb first
