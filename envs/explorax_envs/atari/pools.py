"""The compiled side of the emulators: frame stacks, the time limit, and what RAM says."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import io_callback

from explorax_envs.atari import emulators, games
from explorax_envs.pool import Outcome, Pool, Snapshot, each, select

Records = dict[str, jax.Array]


class AtariState(NamedTuple):
    time: jax.Array
    lives: jax.Array
    action: jax.Array
    emulator: jax.Array
    """A saved state, or the number of an EnvPool batch. Passing it on keeps the calls in order."""


class AtariPool(Pool):
    calls_host = True

    def call(self, method: str, count: int, numbers: list[Any], *arrays: jax.Array) -> Records:
        layout = emulators.record_type(self.env.spec.stack > 0, not self.volatile)
        request = jnp.concatenate([jnp.int32(x).ravel() for x in (self.params.host, *numbers)])
        shape = jax.ShapeDtypeStruct((count, layout.itemsize), jnp.uint8)
        data = io_callback(functools.partial(emulators.serve, method), shape, request, *arrays)
        records = {}
        for name, (kind, offset, *_) in (layout.fields or {}).items():
            part = data[:, offset : offset + kind.itemsize]
            words = not kind.shape
            records[name] = (
                jax.lax.bitcast_convert_type(part, kind) if words else part.reshape(-1, *kind.shape)
            )
        return records

    def begun(self, records: Records) -> Snapshot:
        zeros, stack = jnp.zeros_like(records["lives"]), self.env.spec.stack
        obs = jnp.repeat(records["screen"][..., None], stack, -1) if stack else records["ram"]
        emulator = records.get("saved", records["batch"])
        return Snapshot(obs, AtariState(zeros, records["lives"], zeros, emulator))

    def moved(self, at: Snapshot, actions: jax.Array, records: Records) -> Outcome:
        obs = ram = records["ram"]
        if self.env.spec.stack:
            obs = jnp.concatenate([at.obs[..., 1:], records["screen"][..., None]], axis=-1)
        state = self.begun(records).state._replace(time=at.state.time + 1, action=actions)
        info = {"doomed": state.lives < at.state.lives}
        if self.env.places:
            info["place"] = games.room(self.env.game, ram)
        if self.env.game == games.MONTEZUMA:
            info["cell"] = games.montezuma_cell(ram)
            info["doomed"] |= ram[:, games.DYING] > 0
        over, reward = records["over"] > 0, records["reward"].astype(jnp.float32)
        truncated = ~over & (state.time >= self.env.horizon)
        return Outcome(Snapshot(obs, state), reward, over, truncated, info)


class BatchedPool(AtariPool):
    volatile = True

    def reset(self, keys: jax.Array) -> Snapshot:
        seeds = each(lambda key: jax.random.bits(key) >> 1, keys)
        return self.begun(self.call("open", len(keys), [seeds]))

    def step(self, keys: jax.Array, at: Snapshot, actions: jax.Array) -> Outcome:
        return self.moved(
            at, actions, self.call("step", len(keys), [at.state.emulator[0], actions])
        )

    def restart(self, keys: jax.Array, at: Snapshot, ended: jax.Array) -> Snapshot:
        records = self.call("restart", len(keys), [at.state.emulator[0], ended])
        restarted: Snapshot = select(ended, self.begun(records), at)
        return restarted


class RestorablePool(AtariPool):
    """Its snapshots hold the whole emulator, and its randomness comes from the keys."""

    def __init__(self, env: Any, params: Any, stickiness: float, most_noops: int) -> None:
        super().__init__(env, params)
        self.stickiness = params.unless_steady(stickiness, 0)
        self.most_noops = params.unless_steady(most_noops, 1)

    def _begin(self, keys: jax.Array, wanted: jax.Array | bool) -> Snapshot:
        noops = each(lambda key: jax.random.randint(key, (), 1, self.most_noops + 1), keys)
        return self.begun(self.call("begin", len(keys), [noops * wanted]))

    def reset(self, keys: jax.Array) -> Snapshot:
        return self._begin(keys, True)

    def step(self, keys: jax.Array, at: Snapshot, actions: jax.Array) -> Outcome:
        draws = each(lambda key: jax.random.uniform(key, (emulators.FRAME_SKIP,)), keys)
        obeys = (draws >= self.stickiness).cumsum(axis=1) > 0
        frames = jnp.where(obeys, actions[:, None], at.state.action[:, None])
        records = self.call("resume", len(keys), [frames], at.state.emulator)
        return self.moved(at, frames[:, -1], records)

    def restart(self, keys: jax.Array, at: Snapshot, ended: jax.Array) -> Snapshot:
        restarted: Snapshot = select(ended, self._begin(keys, ended), at)
        return restarted
