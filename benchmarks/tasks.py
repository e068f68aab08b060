"""The tasks on seeds that nothing was tuned on: who succeeds, and how fast they run."""

import itertools
import time

import gymnasium
import numpy as np

import config
import rig.tasks
from rig.tasks.robot import FPS

SEEDS = range(10_000, 10_100)
PEOPLE, EPISODES_EACH = range(200, 210), 5


def episode(env, seed, operator=None):
    """Its actions, its observations, and whether it succeeded."""
    observations, actions = [env.reset(seed=seed)[0]], []
    operator = operator or rig.tasks.demonstrator(env)
    while True:
        actions.append(operator(observations[-1]))
        observation, _, is_over, is_late, info = env.step(actions[-1])
        observations.append(observation)
        if is_over or is_late:
            return actions, observations, info["is_success"]


def replaying(actions):
    steps = itertools.chain(actions, itertools.repeat(actions[-1]))
    return lambda _: next(steps)


def rates(name, seeds):
    """Of the demonstrator; of its actions from another seed, which is the blind rate; and how many
    times faster than real time those ran."""
    env = gymnasium.make(f"aero/{name}-v0")
    shown = [episode(env, seed) for seed in seeds]
    blind, steps, start = [], 0, time.perf_counter()
    for seed, (actions, *_) in zip(seeds, shown[1:] + shown[:1], strict=True):
        # Two seconds after its last action, nothing more will happen.
        limited = gymnasium.wrappers.TimeLimit(env, len(actions) + 2 * FPS)
        replayed, _, succeeded = episode(limited, seed, replaying(actions))
        blind, steps = [*blind, succeeded], steps + len(replayed)
    speed = steps / FPS / (time.perf_counter() - start)
    return np.mean([succeeded for *_, succeeded in shown]), np.mean(blind), speed


def by_webcam():
    from benchmarks.simulated_operator import Person, SimulatedOperator

    env, seeds, results = gymnasium.make("aero/Lift-v0"), iter(SEEDS), []
    for person in map(Person, PEOPLE):
        for seed in itertools.islice(seeds, EPISODES_EACH):
            env.reset(seed=seed)
            operator = SimulatedOperator(env, person, seed)
            results.append(episode(env, seed, operator)[2])
            operator.close()
    print(f"Lift, by {len(PEOPLE)} simulated people: {sum(results)} of {len(results)}")


def main():
    for name in config.TASKS:
        shown, blind, speed = rates(name, SEEDS)
        print(f"{name}: demonstrator {shown:.0%}, blind {blind:.0%}, {speed:.0f} times real time")
    by_webcam()


if __name__ == "__main__":
    main()
