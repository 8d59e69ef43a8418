"""Our tasks as Gymnasium environments, single and vector."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from simreal._util.errors import SimrealError
from simreal._util.settings import Choice
from simreal._util.threads import torch_threads
from simreal.control.observer import Tensors
from simreal.sim.randomization.table import resolve_table
from simreal.sim.rendering.camera import Camera
from simreal.spec.interface import IMAGE
from simreal.tasks.definition import TaskDefinition
from simreal.tasks.environment import TaskEnvironment


def make_env(task: str | Path, num_envs: int | None = None, **settings: Any) -> Any:
    """A task folder, or a shipped task, as a Gymnasium environment; with `num_envs`, as a vector environment.

    The keywords are those of `gym.make("simreal/NAME-v0")`: randomization, training, render_mode, and task settings.
    """
    name = str(task.absolute() if isinstance(task, Path) else task)
    points = {"entry_point": f"{__name__}:SingleEnv", "vector_entry_point": f"{__name__}:VectorEnv"}
    spec = EnvSpec("simreal/task-v0", kwargs={"name": name}, **points)  # type: ignore[arg-type]
    return gym.make(spec, **settings) if num_envs is None else gym.make_vec(spec, num_envs, **settings)


def _seen(view: Tensors) -> np.ndarray:
    return torch.cat([view[name] for name in ("observation", IMAGE) if name in view], 1).numpy()


class _Batched:
    """What both adapters share: a task's worlds, spoken to in NumPy."""

    def __init__(
        self, name: str, worlds: int, /, randomization: Choice | None = None, training: bool = False, **changes: Any
    ) -> None:
        definition = TaskDefinition.find(name)
        table = resolve_table(randomization, definition.default_rows())
        environment = definition.build(definition.configure(changes), table, worlds, 0, training)
        assert isinstance(environment, TaskEnvironment)
        self.environment = environment
        dtype = torch.empty(0, dtype=environment.observer.dtype).numpy().dtype
        pixels = len(environment.interface.elements[IMAGE]) if environment.interface.camera else 0
        width = environment.observer.size + pixels
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,), dtype.type)
        outputs = environment.interface.outputs
        limit = environment.config.action_clip or np.inf
        self.action_space = gym.spaces.Box(-limit, limit, (outputs.action_size,), np.float32)
        self.observation = np.zeros((worlds, width), dtype)
        self.camera: Camera | None = None

    @torch.inference_mode()
    def reset(self, rng: np.random.Generator, mask: np.ndarray | None = None) -> np.ndarray:
        if rng is not self.environment.task.rng:
            self.environment.seed(rng)
        ids = np.arange(len(self.observation)) if mask is None else np.flatnonzero(mask)
        self.observation = self.observation.copy()
        self.observation[ids] = _seen(self.environment.reset(torch.from_numpy(ids)))
        return self.observation

    @torch.inference_mode()
    def step(self, actions: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        if np.shape(actions) != shape:
            raise SimrealError(f"The action has shape {np.shape(actions)}, and this environment takes {shape}.")
        action = torch.tensor(np.asarray(actions)).reshape(len(self.observation), -1)
        with torch_threads(1):
            outcome = self.environment.step(action if action.is_floating_point() else action.float())
        self.observation, self.reward_terms = _seen(outcome.view), outcome.reward_terms
        return self.observation, outcome.reward.double().numpy(), outcome.terminated.numpy(), outcome.truncated.numpy()

    @torch.inference_mode()
    def verdict(self) -> dict[str, np.ndarray]:
        verdict = {name: rows.numpy().copy() for name, rows in self.environment.judge().items()}
        return {"is_success" if name == "success" else name: rows for name, rows in verdict.items()}

    def render(self, world: int) -> np.ndarray:
        self.camera = self.camera or Camera(self.environment.worlds.model)
        return self.camera.shoot(self.environment.worlds.batch.qpos[world])

    def close(self) -> None:
        self.environment.close()
        if self.camera is not None:
            self.camera.close()
            self.camera = None


class SingleEnv(gym.Env):
    """`gym.make("simreal/NAME-v0", randomization=..., training=..., **task_settings)`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(self, name: str, render_mode: str | None = None, **settings: Any) -> None:
        self._batched = _Batched(name, 1, **settings)
        self.observation_space, self.action_space = self._batched.observation_space, self._batched.action_space
        self.render_mode, self.dt = render_mode, self._batched.environment.interface.dt
        self.metadata = self.metadata | {"render_fps": round(1 / self.dt)}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._batched.reset(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated = self._batched.step(action, self._batched.action_space.shape)
        info = {f"reward_{name}": term.item() for name, term in self._batched.reward_terms.items()}
        if terminated[0] or truncated[0]:
            info |= {name: rows.item() for name, rows in self._batched.verdict().items()}
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        return self._batched.render(0) if self.render_mode else None

    def close(self) -> None:
        self._batched.close()


class VectorEnv(gym.vector.VectorEnv):
    """`gym.make_vec("simreal/NAME-v0", num_envs, autoreset_mode=..., ...)`: one batch, and one seed for all of it."""

    metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        name: str,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if max_episode_steps is not None:
            settings["seconds"] = max_episode_steps * settings.get("dt", TaskDefinition.find(name).file.task["dt"])
        self._batched = _Batched(name, num_envs, **settings)
        self.num_envs, self.render_mode, self._mode = num_envs, render_mode, AutoresetMode(autoreset_mode)
        frames_per_second = round(1 / self._batched.environment.interface.dt)
        self.metadata = self.metadata | {"autoreset_mode": self._mode, "render_fps": frames_per_second}
        self.single_observation_space = self._batched.observation_space
        self.single_action_space = self._batched.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._ended = np.zeros(num_envs, bool)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed[0] if isinstance(seed, list) else seed)
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        self._ended = self._ended & ~mask
        return self._batched.reset(self.np_random, mask), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        observation, reward, terminated, truncated = self._batched.step(actions, self.action_space.shape or ())
        if self._mode is AutoresetMode.NEXT_STEP and self._ended.any():
            observation = self._batched.reset(self.np_random, self._ended)
            reward[self._ended], terminated[self._ended], truncated[self._ended] = 0, False, False
        self._ended = ended = terminated | truncated
        if not ended.any():
            return observation, reward, terminated, truncated, {}

        verdict = self._batched.verdict()
        info: dict[str, Any] = verdict | {f"_{name}": ended.copy() for name in verdict}
        if self._mode is AutoresetMode.SAME_STEP:
            final = np.full(self.num_envs, None, dtype=object)
            for world in np.flatnonzero(ended):
                final[world] = observation[world]
            info = {"final_obs": final, "_final_obs": ended.copy(), "final_info": info, "_final_info": ended.copy()}
            observation = self._batched.reset(self.np_random, ended)
        return observation, reward, terminated, truncated, info

    def render(self) -> Any:
        return tuple(map(self._batched.render, range(self.num_envs))) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self._batched.close()
