"""T-REX (Brown et al., 2019): a reward from ranked episodes, which can lead a policy beyond the best of them."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import torch

from ding.config.settings import default, setting
from ding.core.errors import InputError, describe
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos, may_have_terminated, no_actions, whole_episodes
from ding.data.demos.checks import fit_to_env, load_for_env
from ding.data.demos.containers import pickles
from ding.data.demos.loading import name_of
from ding.data.demos.trees import as_array
from ding.data.replay.view import ReplayView
from ding.reward_model.base import Context
from ding.reward_model.comparison.base import ComparisonConfig, ComparisonModel
from ding.reward_model.comparison.played import are_experts_episodes
from ding.utils.log import logger
from ding.utils.run_folder import RunFolder


class Ranked(NamedTuple):
    demos: Demos
    ranks: np.ndarray  # one for each episode. Higher is better, and NaN leaves an episode out.


@dataclass(frozen=True, kw_only=True)
class TREXConfig(ComparisonConfig):
    expert_data_path: Any = default(None, "The episodes to rank. By default, those of `trex_collecting_data`.")
    ranks: tuple[float, ...] | None = setting(
        "ranks", None, "A number for each episode, where higher is better. By default, its return."
    )
    state_only: bool = default(True)
    num_snippets: int = setting("num_snippets", 6000, "Pairs of snippets in one epoch.", at_least=1)
    num_trajs: int = setting(
        "num_trajs", 0, "Pairs of whole episodes in one epoch, rounded up to fill a batch.", at_least=0
    )
    epochs: int = setting("update_per_collect", 1, "Epochs, all before the policy's first update.", at_least=1)
    batch_size: int = default(32)
    learning_rate: float = default(3e-5, "Adam's learning rate, for each pair in a batch.")
    min_length: int = setting(
        "min_snippet_length", 100, "The fewest steps in a snippet, if episodes allow.", at_least=1
    )
    max_length: int = setting("max_snippet_length", 200, "The most steps in a snippet.", at_least=1)
    expert_model_path: Path | None = setting("expert_model_path", None, "The run that `trex_collecting_data` plays.")
    checkpoint_min: int = setting(
        "checkpoint_min", 0, "The first checkpoint to play, by its number of updates.", at_least=0
    )
    checkpoint_max: int = setting(
        "checkpoint_max", 100, "The last checkpoint to play, by its number of updates.", at_least=0
    )
    checkpoint_step: int = setting(
        "checkpoint_step", 100, "The updates between one checkpoint that is played and the next.", at_least=1
    )
    checkpoint_episodes_path: Path | None = setting(
        "checkpoint_episodes_path",
        None,
        "The file that `trex_collecting_data` writes. By default, it is in the run's folder.",
    )

    no_effect = (*ComparisonConfig.no_effect, "data_path", "offline_data_path", "continuous")

    def in_folder(self, folder: Path) -> Self:
        is_given = self.expert_data_path or self.checkpoint_episodes_path
        return self if is_given else replace(self, checkpoint_episodes_path=RunFolder(folder).ranked_episodes)

    @property
    def input_files(self) -> dict[str, Any]:
        key = "expert_data_path" if self.expert_data_path else "checkpoint_episodes_path"
        return {key: getattr(self, key)}

    def problems(self) -> list[str]:
        if not (self.expert_data_path or self.expert_model_path or self.checkpoint_episodes_path):
            return ["expert_data_path is missing. It is the file of episodes to rank."]
        if self.min_length > self.max_length:
            return [f"min_snippet_length is {self.min_length}, which is more than max_snippet_length."]
        if self.ranks is not None and not self.expert_data_path:
            return ["ranks needs expert_data_path. The episodes of checkpoints are ranked by their order."]
        if not (self.expert_data_path or self.state_only):
            return ["state_only must be True, since the episodes of checkpoints are kept without their actions."]
        return []

    def read_input(self, spec: EnvSpec) -> Any:
        if not self.expert_data_path:
            assert self.checkpoint_episodes_path is not None
            if self.expert_model_path and are_experts_episodes(self) is False:
                raise InputError(
                    f"{self.checkpoint_episodes_path} holds the episodes of other checkpoints than those in "
                    f"{self.expert_model_path}. Call ding.entry.trex_collecting_data first, or use -m serial_trex."
                )
            return _of_checkpoints(self.checkpoint_episodes_path, spec)
        demos = load_for_env(self.expert_data_path, spec, columns=self.columns, state_only=self.state_only)
        name, ranks = name_of(self.expert_data_path), np.full(demos.episode[-1] + 1, np.nan)
        if self.ranks is not None and len(self.ranks) != len(ranks):
            raise InputError(f"reward_model.ranks has {len(self.ranks)} values, but {name} has {len(ranks)} episodes.")
        if self.ranks is not None:
            ranks[:] = self.ranks
        elif demos.reward is not None:
            ranks[whole_episodes(demos)] = demos.episode_returns
        if len(np.unique(ranks[~np.isnan(ranks)])) < 2:
            raise InputError(f"{name} has no two whole episodes with different returns. Give reward_model.ranks.")
        return Ranked(demos, ranks)


def _of_checkpoints(file: Path, spec: EnvSpec) -> Ranked:
    """Reads the episodes that an expert's checkpoints played. Later checkpoints rank higher."""
    if not file.is_file():
        raise InputError(f"{file} does not exist. Call ding.entry.trex_collecting_data first, or use -m serial_trex.")
    try:
        ranked = [(rank, episode) for rank, group in enumerate(pickles.read(file, trusted=False)) for episode in group]
        obs = np.concatenate([as_array(episode, "obs") for _, episode in ranked])
        episode = np.repeat(np.arange(len(ranked)), [len(episode) for _, episode in ranked])
        demos = Demos.from_arrays(obs, no_actions(len(obs)), episode=episode)
    except Exception as error:  # a pickle that was cut or altered raises many kinds
        raise InputError(f"{file} does not hold the episodes of checkpoints ({describe(error)}).") from error
    if ranked[0][0] == ranked[-1][0]:
        raise InputError(f"{file} holds the episodes of one checkpoint, so there is nothing to rank.")
    return Ranked(fit_to_env(demos, spec, str(file), state_only=True), np.array([rank for rank, _ in ranked], float))


C = TypeVar("C", bound=TREXConfig)


@REWARD_MODEL_REGISTRY.register("trex")
class TREX(ComparisonModel[C]):
    """Learns once, from ranked episodes, that a snippet of the better episode has the higher return."""

    Config = TREXConfig
    LEAST_GAP = 0.0  # between the ranks of two episodes that are compared, as a share of their whole range

    def __init__(self, config: C, context: Context) -> None:
        super().__init__(replace(config, learning_rate=config.learning_rate * config.batch_size), context)
        self.config = config
        self._is_trained = self.keep("is_trained", torch.zeros(()))

    def set_demos(self, given: Any) -> None:
        self._given = given

    def ranked(self) -> Ranked:
        return self._given

    def train(self, replay: ReplayView) -> Batch:
        if self._is_trained:
            return {}
        config, ranked = self.config, self.ranked()
        self.rescale(ranked.demos.obs)
        for _ in range(math.ceil(config.epochs * config.num_trajs / config.batch_size)):
            self.update(self.snippets(ranked, config.batch_size, whole=True), np.ones(config.batch_size))
        for _ in range(max(config.epochs * config.num_snippets // config.batch_size, 1)):
            loss = self.update(self.snippets(ranked, config.batch_size), np.ones(config.batch_size))
        self._is_trained.fill_(1)
        accuracy = self.agreement(self.snippets(ranked, 128), np.ones(128)).mean()
        logger.info("The reward orders %.0f%% of fresh pairs of snippets as their episodes are ranked.", 100 * accuracy)
        return {"loss": loss, "accuracy": torch.tensor(accuracy)}

    def snippets(self, ranked: Ranked, count: int, whole: bool = False) -> Columns:
        """Pairs of one length, the better second. It starts no earlier, since later steps tend to be better anyway.

        A snippet may run past a termination, which is then worth 0. It never runs past another kind of end.
        With `whole`, it is as long as both episodes allow, and skips steps evenly to keep to `max_snippet_length`.
        """
        demos, ranks = ranked
        lengths = np.bincount(demos.episode)
        firsts = lengths.cumsum() - lengths
        episodes = self._pairs_of_episodes(ranks, count)
        terminates = may_have_terminated(demos)[firsts + lengths - 1]
        room = np.where(terminates[episodes], lengths[episodes].max(1)[:, None], lengths[episodes])
        length, most = room.min(1), self.config.max_length
        if not whole:
            length = np.minimum(self.rng.integers(self.config.min_length, most + 1, count), length)
        worse = self.rng.integers(np.minimum(room.min(1) - length, lengths[episodes].min(1) - 1) + 1)
        better = self.rng.integers(worse, np.minimum(room[:, 1] - length, lengths[episodes[:, 1]] - 1) + 1)
        offsets = np.arange(0, length.max(), math.ceil(length.max() / most))
        times = np.stack([worse, better], 1)[..., None] + offsets
        valid = (offsets < length[:, None, None]) & (times < lengths[episodes][..., None])
        rows = firsts[episodes][..., None] + np.minimum(times, lengths[episodes][..., None] - 1)
        return {"obs": demos.obs[rows], "action": demos.action[rows], "valid": valid}

    def _pairs_of_episodes(self, ranks: np.ndarray, count: int) -> np.ndarray:
        """[count, 2], the worse first."""
        order = np.argsort(ranks)[: np.count_nonzero(~np.isnan(ranks))]
        values = ranks[order]
        first_better = np.searchsorted(values, values + self.LEAST_GAP * np.ptp(values), "right")
        choices = len(values) - first_better
        worse = self.rng.choice(len(values), count, p=choices / choices.sum())
        return order[np.stack([worse, self.rng.integers(first_better[worse], len(values))], 1)]
