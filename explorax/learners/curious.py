"""What the learners that take a bonus share."""

from explorax.core.agent import Agent
from explorax.core.bonus import Bonus
from explorax.core.component import Array, Tree, part


class Curious(Agent):
    """If it has a bonus, its state has an `intrinsic`."""

    bonus: Bonus | None = part()

    @property
    def curiosity(self) -> Bonus | None:
        """The bonus in use: the one that was added, or one that the method has built in."""
        return self.bonus

    def interrupt(self, state: Tree, t: Array) -> Tree:
        if not self.curiosity:
            return state
        return state._replace(intrinsic=state.intrinsic.cleared(self.curiosity))

    def last_bonuses(self, state: Tree) -> Array | None:
        return state.intrinsic.paid if self.curiosity else None
