"""`Trainer` owns a built run, and steps it."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from ding.builder.experiment import Experiment, bind_experiment
from ding.builder.job import Job, build_job
from ding.builder.learners import tuned_for
from ding.builder.run_config import Budget
from ding.config.files import ConfigInput, Tree, copy_tree
from ding.core.errors import RunError, describe
from ding.distributed import ranks
from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.events import Events
from ding.pipeline.loop import play_round
from ding.pipeline.supervisor import Supervisor
from ding.utils.process_lock import ProcessLock


class Trainer:
    """A training run that is driven from Python. Use it in a `with` block, or call `close` when you are done.

    `config`, `seed`, `model` and `env_setting` are as for `serial_pipeline`, and `tokenizer` as for
    `serial_pipeline_llm`. However the run is cut into calls of `step` and `run`, it has that function's weights.
    """

    def __init__(
        self,
        config: ConfigInput | Experiment,
        seed: int | None = None,
        *,
        model: Any = None,
        env_setting: Any = None,
        callbacks: Iterable[Callback] = (),
        tokenizer: Any = None,
    ) -> None:
        experiment = (
            config if isinstance(config, Experiment) else bind_experiment(config, env_setting, model, tokenizer)
        )
        run, self._events, self._lock = experiment.run, Events(self, callbacks), ProcessLock()
        self._refusal = ""  # why the run cannot go on, once it cannot
        self._in_round = self._closed = False
        with self._lock.held(), _system_errors(run.exp_name), ExitStack() as stack:
            stack.enter_context(ranks.joined(run.multi_gpu, experiment.device.type == "cuda"))
            job = self._build(experiment, seed, stack)
            self._runtime, self._rank = job.policy.runtime, ranks.place.rank
            self._lock.add_setting(partial(tuned_for, job.policy))
            self._supervisor = Supervisor(job, self._events, self._lock, stack)
            self._job = self._supervisor.job
            self._runtime.notice_changes_to(job.policy, [term.model for term in job.reward_model.learned])
            self._events.after_users = self._runtime.adopt_changes
            self._resources = stack.pop_all()
        try:
            with self._call():
                self._supervisor.start()
        except BaseException as error:
            self._shut(error)
            raise

    def step(self) -> Metrics:
        """Play one round, whatever the budget: collect steps, and make the updates that they are worth.

        Returns `env_step`, `train_iter` and the round's means, such as `learner/total_loss` and `reward/env`.
        """
        with self._call("step"):
            self._supervisor.agree()
            return self._round(with_metrics=True)

    def run(self, max_env_step: float | None = None, max_train_iter: float | None = None) -> Any:
        """Play rounds until the run has that many env steps or updates in all, and return the policy.

        A total that is not given is the config's. `env.stop_value` and `stop` also end the call. The run is then
        evaluated and saved, and its result is written. Call it again with a larger total to go on.
        """
        supervisor, budget = self._supervisor, Budget.of(self._job.config).replaced(max_env_step, max_train_iter)
        with self._call("run"):
            supervisor.agree()
            with supervisor.progress.toward(budget):
                while not (
                    supervisor.stopping or supervisor.evaluations.solved or budget.is_spent(self._runtime.clock)
                ):
                    self._round(with_metrics=False)
                    self._lock.give_way()
                supervisor.evaluate_unless_current()
            supervisor.finish()
        return self.policy

    def evaluate(self) -> Metrics:
        """Evaluate the greedy policy now. The mean return is under `return`. The training is not affected."""
        with self._call():
            return self._supervisor.evaluate()

    def save(self) -> Path:
        """Write a checkpoint that the run can be resumed from, and return its path."""
        with self._call():
            return self._supervisor.save()

    def stop(self) -> None:
        """End the `run` that is under way after its current round, or else the next one before its first."""
        self._supervisor.stopping = True

    def set_learning_rate(self, rate: float, optimizer: str | None = None) -> None:
        """Change it for all the policy's optimisers, or for one key of `learning_rates`. A resume keeps the change."""
        self._supervisor.set_learning_rate(rate, optimizer)

    def close(self) -> None:
        """Finish the run if it has been stepped since `run` last did so, close its envs, and free its folder."""
        self.__exit__(None, None, None)

    @property
    def policy(self) -> Any:
        """The policy that is being trained, not a copy."""
        return self._job.policy

    @property
    def reward_model(self) -> Any:
        """The run's reward model, a list if it has several, or None if it trains on the env's reward alone."""
        models = [getattr(term.model, "inner", term.model) for term in self._job.reward_model.learned]
        return models[0] if len(models) == 1 else models or None

    @property
    def env_step(self) -> int:
        return self._runtime.clock.env_step

    @property
    def train_iter(self) -> int:
        return self._runtime.clock.train_iter

    @property
    def learning_rates(self) -> dict[str, float]:
        """The rate of each of the policy's optimisers, before any decay that the config asks for."""
        return self._supervisor.learning_rates.current

    @property
    def config(self) -> tuple[Tree, Tree]:
        """A copy of the main config and the create config, with every default, and the run's `seed` in the first."""
        main, create = copy_tree(self._job.pair)
        return {**main, "seed": self._runtime.seed}, create

    @property
    def folder(self) -> Path:
        """Where the run is written: `exp_name`, or that with the time added if another run was there."""
        return self._supervisor.folder.exact

    @property
    def result(self) -> dict[str, Any] | None:
        """The content of `result.json`, or None if the run has not finished where it now stands."""
        return self._supervisor.result

    @property
    def rank(self) -> int:
        """This process's number among several learners. It is 0 for a learner that is alone."""
        return self._rank

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._lock.is_held:
            raise RunError("A callback cannot close its trainer. To end the run, call trainer.stop().")
        try:
            if self._refusal or self.result is not None:
                pass
            elif error is None:
                with self._call():
                    self._supervisor.evaluate_unless_current()
                    self._supervisor.finish()
            else:
                with self._lock.held():
                    self._supervisor.rescue(whole=True)
        except BaseException as later_error:
            error = later_error
            raise
        finally:
            self._shut(error)

    def _build(self, experiment: Experiment, seed: int | None, resources: ExitStack) -> Job:
        return build_job(experiment, seed, resources)

    def _round(self, with_metrics: bool) -> Metrics:
        supervisor = self._supervisor
        supervisor.before_round()
        self._in_round = True
        play_round(self._job, supervisor.meter)
        self._in_round = False
        # Reading a loss makes the host wait for a GPU, so it is done only for those who ask.
        metrics = supervisor.meter.round_metrics() if with_metrics or self._events.users else {}
        supervisor.after_round(metrics)
        return metrics

    @contextmanager
    def _call(self, playing: str = "") -> Iterator[None]:
        """A call from the user. If it fails, what can be saved is saved. `playing` names a call that plays rounds."""
        if self._lock.is_held:
            if playing:
                raise RunError(f"A callback cannot call trainer.{playing}(), since it is itself called by a round.")
            self._runtime.adopt_changes()
            yield
            return
        if self._refusal:
            raise RunError(self._refusal)
        with self._supervisor.signals, self._lock.held(), _system_errors(self.folder, self._events):
            self._runtime.timer.skip()
            try:
                self._runtime.adopt_changes()
                yield
                self._events.raise_any()
            except BaseException:
                if self._in_round:
                    self._refusal = (
                        "The run was cut off in the middle of a round. To go on from its last checkpoint, close this "
                        "trainer, and make a new one with policy.learn.resume_training=True."
                    )
                self._supervisor.rescue(whole=not self._in_round or self._job.feed.source.waiting)
                raise

    def _shut(self, error: BaseException | None) -> None:
        if self._closed:
            return
        self._closed, self._refusal = True, "The trainer is closed."
        with self._lock.held():
            try:
                self._supervisor.end()
            finally:
                self._resources.__exit__(error and type(error), error, None)  # type: ignore[arg-type]
        if error is None:
            self._events.raise_any()


@contextmanager
def _system_errors(folder: Path, events: Events | None = None) -> Iterator[None]:
    """A full disk, or too few file handles, as one line."""
    try:
        yield
    except OSError as error:
        if events is not None and error is events.raised:
            raise
        raise RunError(f"The run in {folder} cannot go on ({describe(error)}).") from error
