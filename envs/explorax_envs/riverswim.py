"""RiverSwim (Strehl and Littman 2008; Osband, Russo and Van Roy 2013)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from explorax_envs.mdp import MDP
from explorax_envs.settings import Horizon
from explorax_envs.spec import Spec
from explorax_envs.table_task import TableTask

LEFT, RIGHT = 0, 1
BACK, STAY = 0, 1

# Chances of (back, stay, forward) when swimming right: at the bank, midstream, at the source.
CURRENT = {
    "osband": ((0, 0.4, 0.6), (0.05, 0.6, 0.35), (0.4, 0.6, 0)),
    "strehl_littman": ((0, 0.7, 0.3), (0.1, 0.6, 0.3), (0.7, 0.3, 0)),
}


@dataclass(frozen=True)
class RiverSwim(TableTask):
    """Swim against the current for a large reward, or rest at the bank for a small one."""

    name = "riverswim"

    states: Annotated[int, Field(ge=3, le=5000)] = 6
    horizon: Horizon | None = 20
    variant: Literal["osband", "strehl_littman"] = "osband"

    @cached_property
    def mdp(self) -> MDP:
        shape = (self.states, 2, 3)
        position = np.arange(self.states)[:, None, None]
        successors = np.broadcast_to(np.clip(position + np.arange(-1, 2), 0, shape[0] - 1), shape)
        probabilities, rewards, start = np.zeros(shape), np.zeros(shape), np.zeros(self.states)
        bank, midstream, source = CURRENT[self.variant]
        probabilities[:, LEFT, BACK] = 1
        probabilities[:, RIGHT] = [bank, *[midstream] * (self.states - 2), source]
        if self.variant == "osband":
            rewards[0, LEFT], rewards[-1, RIGHT], start[0] = 0.005, 1, 1
        else:
            rewards[0, LEFT], rewards[-1, RIGHT, STAY], start[1:3] = 5, 10_000, 0.5
        return MDP(successors, probabilities, rewards, start)

    @cached_property
    def spec(self) -> Spec:
        return self.table_spec(self.horizon)
