"""A policy's logits and a value for each reward stream, from two networks or from one."""

from dataclasses import dataclass

import jax.numpy as jnp

from explorax.backend.stacking import apply_networks, stack_networks
from explorax.core.component import Array, Key, Tree
from explorax.parts.networks import Network, he_normal
from explorax_envs.spec import Spec

POLICY_GAIN, VALUE_GAIN = 0.01, 0.1


@dataclass(frozen=True)
class ActorCritic:
    spec: Spec
    hidden: tuple[int, ...]
    activation: str
    shared: bool
    streams: int

    def torso(self, outputs: int | None, gain: float) -> Network:
        network = Network(self.spec, self.hidden, outputs, output_gain=gain, unit_inputs=True)
        if self.activation == "relu":
            return network.clone(initialiser=he_normal)
        return network.clone(activation=jnp.tanh)

    @property
    def _networks(self) -> list[Network]:
        actions = self.spec.actions
        if self.shared:
            return [self.torso(actions + self.streams, POLICY_GAIN)]
        return [self.torso(actions, POLICY_GAIN), self.torso(self.streams, VALUE_GAIN)]

    def draw(self, keys: Key, example: Tree) -> Tree:
        pairs = zip(self._networks, keys, strict=False)
        return stack_networks(tuple(network.draw(key, example) for network, key in pairs))

    def run(self, params: Tree, obs: Tree) -> tuple[Array, Array]:
        def apply(width: int, params: Tree, obs: Tree) -> Array:
            return self.torso(width, 1.0).run(params, obs)  # the gain only scales initial weights

        widths = [network.outputs or 0 for network in self._networks]
        outputs = apply_networks(apply, widths, params, obs)
        logits, values = jnp.split(outputs[0], [self.spec.actions], -1) if self.shared else outputs
        return logits, values
