"""The bases of bonuses that train a network on the learner's batches."""

from typing import ClassVar, NamedTuple

from explorax.core.agent import Transition
from explorax.core.bonus import Bonus
from explorax.core.component import Array, Key, Presets, Tree
from explorax.parts.features import Features, Space
from explorax.parts.moments import Moments
from explorax.parts.training import Adam, Trained
from explorax_envs.settings import Layers, Positive, Size


class Learned(NamedTuple):
    trained: Trained
    fixed: Tree
    inputs: Moments | None
    own: Tree
    """Whatever else the bonus keeps."""

    @property
    def params(self) -> Tree:
        return self.trained.params

    def whitened(self, obs: Array) -> Array:
        return self.inputs.whiten(obs) if self.inputs else obs

    def whiten(self, steps: Transition) -> Transition:
        return steps._replace(obs=self.whitened(steps.obs), next_obs=self.whitened(steps.next_obs))


class LearnedBonus(Bonus):
    """Subclasses write `init_params`, `loss` and `notes`.

    `loss` and `notes` get vectors and images whitened by running moments and clipped to [-5, 5].
    State indices are not whitened: the first layer is scaled as if they had been.
    """

    presets: ClassVar[Presets] = {
        "atari": {"hidden": (256,), "features": 128, "learning_rate": 1e-4}
    }

    hidden: Layers = (64,)
    features: Size = 32
    learning_rate: Positive = 1e-3

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        """The trained parameters and the fixed ones."""
        raise NotImplementedError

    def init_own(self) -> Tree:
        return None

    def loss(self, key: Key, params: Tree, state: Learned, batch: Transition) -> Array:
        raise NotImplementedError

    def notes(self, state: Learned, steps: Transition) -> Tree:
        """For a batch of steps, their bonuses; or else what `reward` needs to know of each."""
        raise NotImplementedError

    def init(self, key: Key) -> Learned:
        params, fixed = self.init_params(key)
        inputs = None if self.spec.finite else Moments.empty(self.spec.obs_shape)
        return Learned(Adam(self.learning_rate).init(params), fixed, inputs, self.init_own())

    def track(self, state: Learned, steps: Transition) -> Learned:
        return state._replace(inputs=state.inputs.add(steps.next_obs)) if state.inputs else state

    def record(self, key: Key, state: Learned, steps: Transition) -> tuple[Learned, Tree]:
        state = self.track(state, steps)
        return state, self.review(state, steps)

    def review(self, state: Learned, steps: Transition) -> Tree:
        return self.notes(state, state.whiten(steps))

    def train(self, key: Key, state: Learned, batch: Transition) -> Learned:
        batch = state.whiten(batch)
        adam = Adam(self.learning_rate)
        return state._replace(
            trained=adam.step(state.trained, lambda p: self.loss(key, p, state, batch))
        )


class EmbeddingBonus(LearnedBonus):
    """A bonus computed from embeddings of the two ends of a step. Its notes are those."""

    space: Space = "inverse"

    @property
    def embedding(self) -> Features:
        return Features(self.spec, self.space, self.hidden, self.features)

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        params, fixed = self.embedding.init(key)
        return {"features": params}, {"features": fixed}

    def embed(self, params: Tree, state: Learned, steps: Transition) -> tuple[Array, Array]:
        own = params["features"], state.fixed["features"]
        return self.embedding.embed(*own, steps.obs), self.embedding.embed(*own, steps.next_obs)

    def loss(self, key: Key, params: Tree, state: Learned, batch: Transition) -> Array:
        return self.embedding.loss(key, params["features"], batch)

    def notes(self, state: Learned, steps: Transition) -> Tree:
        return self.embed(state.params, state, steps)
