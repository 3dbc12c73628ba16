"""RLeXplore's bonuses, whose default sizes are the ones that the cases state."""

import gymnasium
import torch
from rllte.xplore import reward

import cases

SHAPE = (cases.BONUS_ROLLOUT, cases.BONUS_ACTORS)
CLASSES = {"rnd": "RND", "icm": "ICM", "disagreement": "Disagreement", "e3b": "E3B"}


def measure(case: cases.Case) -> tuple[float, float]:
    torch.set_num_threads(1)
    envs = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make("CartPole-v1")] * SHAPE[1])
    envs.observation_space = envs.single_observation_space
    envs.action_space = envs.single_action_space
    # Its input whitening would start by stepping a torch-wrapped environment; it is left off.
    bonus = getattr(reward, CLASSES.get(case.agent, "NGU"))(envs, obs_norm_type="none")
    bonus.mrs = 5.0  # NGU's constructor forgets to keep it
    obs, ended = torch.randn(SHAPE[0] + 1, SHAPE[1], 4), (torch.rand(SHAPE) < 0.04).float()
    samples = {
        "observations": obs[:-1],
        "actions": torch.randint(2, SHAPE),
        "rewards": torch.ones(SHAPE),
        "terminateds": ended,
        "truncateds": 0 * ended,
        "next_observations": obs[1:],
    }

    def run(rollouts: int) -> None:
        for _ in range(rollouts):
            if case.agent in ("e3b", "ngu_bonus"):  # only these do anything with single steps
                for t in range(SHAPE[0]):
                    bonus.watch(*(values[t] for values in samples.values()))
            bonus.compute(samples, sync=True)

    run(3)
    rollouts = case.steps // (SHAPE[0] * SHAPE[1])
    return case.steps / cases.timed(lambda: run(rollouts)), float("nan")


cases.serve(measure)
