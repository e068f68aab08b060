"""Rock, paper, scissors against the twin. Show a throw, and lower your hand to play again.

python collect_teleop.py --teach rock paper scissors
python train_teleop_bc.py
python examples/rock_paper_scissors.py [SOURCE]
"""

import random
import sys
from collections import Counter

from rig.api import Hand, Operator

BEATS = {"rock": "scissors", "paper": "rock", "scissors": "paper"}
HOLD_S = 0.3  # a throw counts once it has lasted this long, and so does a pause

source = sys.argv[1] if sys.argv[1:] else 0
score: Counter[str] = Counter()
pose, since, is_ready = None, 0.0, True

with (
    Operator(source, hand="any", policy="teleop_policy.pt") as operator,
    Hand(sim=True) as hand,  # for a real one, leave out sim=True
):
    for sample in operator.samples(real_time=True):
        if (seen := sample.pose if sample.pose in BEATS else None) != pose:
            pose, since = seen, sample.t
        if sample.t - since < HOLD_S:
            continue
        if pose is None and not is_ready:
            hand.release()
            is_ready = True
        elif pose and is_ready:
            answer, is_ready = random.choice(list(BEATS)), False  # it does not cheat
            hand.move_to(answer)
            winner = "nobody" if answer == pose else "you" if BEATS[pose] == answer else "robot"
            score[winner] += 1
            print(f"You: {pose}. Robot: {answer}. Won by: {winner}.", end=" ")
            print(f"You {score['you']}, robot {score['robot']}.", flush=True)
