"""Judges the policy that `imitate` returns, by its final evaluation, whose episodes have chosen nothing.

It says "matches" only where the evidence could have shown a failure. docs/imitation.md has the rules.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean, stdev
from typing import Any, Literal, NamedTuple

from ding.builder.job import Job
from ding.imitation.recipe import IMPROVER
from ding.pipeline.callback import Callback
from ding.pipeline.ranking import DISTANCE
from ding.utils.log import logger

Result = Mapping[str, Any]

NEAR, FAR = 0.1, 0.7
"""A shortfall, from 0 to 1, that is still a match, and one that is a failure."""

CONFIDENCE = 0.9
_SURE = 0.65  # of the demonstrator's rate: a match must rule out any less
_ENOUGH_DEMOS = 10  # to give a rate of success other than 1, or to show that a task has one end

_MORE_EPISODES = "More episodes, by env.n_evaluator_episode, would settle it."
_A_FLAG = "An is_success in the env's info would settle it."
_THE_RATE = "Give that rate as env.expert_success_rate to settle it."
_HEADLINES = {
    "matches": "The policy matches the expert",
    "exceeds": "The policy exceeds the demonstrator",
    "partial": "The policy is only part of the way to the expert",
    "failed": "Imitation failed",
    "unknown": "The policy cannot be judged",
}
_ADVICE = {
    "partial": "More env steps or more demonstrations may help.",
    "failed": "Check that the demonstrations are of this env, in its units and its order of values.",
}


class Finding(NamedTuple):
    outcome: Literal["matches", "exceeds", "partial", "failed", "unknown"]
    reason: str
    advice: str = ""


class Verdict(Callback):
    """Gives the result and the policy their `verdict`, and says it in plain words."""

    def conclude(self, job: Job, result: Result) -> dict[str, Any]:
        env, judge, improves = job.experiment.env, job.feed.judge, job.experiment.create.policy_type == IMPROVER
        if improves and not env.success_reward and result["eval_value_raw"]:
            verdict = verdict_on_returns(result["eval_value_raw"], judge.shown_returns, judge.levels["random_return"])
        else:
            verdict = verdict_on(result, env.expert_success_rate, by_states=not improves)
        job.policy.verdict = verdict
        return {"verdict": verdict}

    def on_end(self, trainer: Any) -> None:
        if trainer.result is not None:
            verdict = trainer.result["verdict"]
            words = [f"{_HEADLINES[verdict['outcome']]}: {verdict['reason']}.", *_figures(verdict), verdict["advice"]]
            say = logger.info if verdict["outcome"] in ("matches", "exceeds") else logger.warning
            say("%s", " ".join(filter(None, words)))


def verdict_on(result: Result, given_rate: float | None = None, by_states: bool = True) -> dict[str, Any]:
    """The `outcome`, its `reason`, any `advice`, and the figures behind them. `given_rate` is the demonstrator's.

    A policy that was free to find its own way is not judged `by_states`.
    """
    if DISTANCE not in result:
        reason = "no episode of an env has measured it"
        return {"outcome": "unknown", "reason": reason, "advice": "Only trying it on the task would settle it."}
    figures = {"episodes": len(result["eval_value_raw"]), DISTANCE: result[DISTANCE], **result["evidence"]}
    if "success_rate" in result:
        figures["success_rate"] = result["success_rate"]
        figures["success_interval"] = _interval(result["success_rate"], figures["episodes"])
        if given_rate is not None:
            figures["expert_success_rate"] = given_rate
        elif "expert_success_rate" in result:
            figures |= {name: result[name] for name in ("expert_success_rate", "expert_episodes")}
    if by_states:
        return _as_verdict(_finding(figures, _by_states(figures, result["random_distance"] >= 1)), figures)
    return _as_verdict(
        _finding(figures, Finding("unknown", "it hardly succeeds, and nor did the demonstrator")), figures
    )


def verdict_on_returns(returns: Sequence[float], shown: Sequence[float], at_random: float | None) -> dict[str, Any]:
    """For a policy that was trained on the reward, beside the returns of the demonstrations and of random play."""
    figures: dict[str, Any] = {"episodes": len(returns), "return": fmean(returns)}
    if not any(shown) or min(len(shown), len(returns)) < 2:
        reason = "the demonstrations do not give the demonstrator's return under the same time limit"
        return _as_verdict(
            Finding("unknown", reason, "Two or more whole episodes with their rewards would settle it."), figures
        )
    least, most = _difference(returns, shown)
    figures |= {"expert_return": fmean(shown), "expert_episodes": len(shown), "lead_interval": [least, most]}
    span = 0.0 if at_random is None else max(fmean(shown) - at_random, 0.0)
    lead = fmean(returns) - fmean(shown)
    if least > 0:
        finding = Finding("exceeds", "its return is higher")
    elif lead >= -NEAR * span and least >= (_SURE - 1) * span:
        finding = Finding("matches", "its return is as high")
    elif most < 0:
        finding = Finding("failed" if span and most < -FAR * span else "partial", "its return is lower")
    else:
        finding = Finding(
            "unknown", "there are too few episodes to tell its return from the demonstrator's", _MORE_EPISODES
        )
    return _as_verdict(finding, figures)


def _difference(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """Welch's interval for the difference of the means."""
    from scipy.stats import ttest_ind

    if not (stdev(ours) or stdev(theirs)):
        return (ours[0] - theirs[0],) * 2
    least, most = ttest_ind(ours, theirs, equal_var=False).confidence_interval(CONFIDENCE)
    return float(least), float(most)


def _as_verdict(finding: Finding, figures: Result) -> dict[str, Any]:
    return finding._asdict() | {"advice": finding.advice or _ADVICE.get(finding.outcome, ""), **figures}


def _finding(figures: Result, by_states: Finding) -> Finding:
    if "success_rate" not in figures:
        return by_states
    rate, (lowest, _), experts = (
        figures["success_rate"],
        figures["success_interval"],
        figures.get("expert_success_rate"),
    )
    if experts is not None and _is_surely(figures, "greater"):
        return Finding("exceeds", "it succeeds more often")
    if experts:
        return _by_success(figures)
    if rate >= 1 - NEAR and lowest >= _SURE:
        return Finding("matches", "it nearly always succeeds")
    if experts == 0 or by_states.outcome == "partial" or (by_states.outcome == "failed" and rate < 1 - FAR):
        return by_states
    return Finding("unknown", "the demonstrations do not say how often the demonstrator succeeded", _THE_RATE)


def _by_success(figures: Result) -> Finding:
    """Against a demonstrator who succeeds at least now and then."""
    experts, demos = figures["expert_success_rate"], figures.get("expert_episodes", _ENOUGH_DEMOS)
    share, lowest, highest = (rate / experts for rate in (figures["success_rate"], *figures["success_interval"]))
    if share >= 1 - NEAR and lowest >= _SURE and (experts == 1 or demos >= _ENOUGH_DEMOS):
        return Finding("matches", "it succeeds as often")
    if share < 1 - NEAR and _is_surely(figures, "less"):
        return Finding("failed" if share < 1 - FAR and highest < _SURE else "partial", "it succeeds less often")
    reason = "there are too few episodes to tell its rate of success from the demonstrator's"
    return Finding("unknown", reason, _THE_RATE if demos < figures["episodes"] / 2 else _MORE_EPISODES)


def _by_states(figures: Result, is_telling: bool) -> Finding:
    """By where the policy goes, and by whether each episode ends as a demonstration with that start does."""
    if not is_telling:
        return Finding("unknown", "the states of these demonstrations can hardly be told from random play's", _A_FLAG)
    endings, least = figures["endings"], figures["distance_interval"][0]
    lowest, highest = _interval(endings["played"], figures["episodes"])
    is_settled = endings["shown"] >= 1 - NEAR and _covers_starts(endings)
    if least > FAR:
        return Finding("failed", "its states are far from the expert's")
    if is_settled and (span := endings["shown"] - endings["by_chance"]) >= 0.25 and highest < endings["shown"] - NEAR:
        is_chance = (endings["played"] - endings["by_chance"]) / span < 1 - FAR
        return Finding("failed" if is_chance else "partial", "its episodes do not end as those with the same start did")
    if least > NEAR:
        return Finding("partial", "its states differ from the expert's")
    if not _covers_starts(endings):
        reason = "many episodes start unlike any demonstration, so nothing says how those should go"
        return Finding("unknown", reason, f"{_A_FLAG} More demonstrations may.")
    if not is_settled:
        reason = "its states are like the expert's, but demonstrations that start alike end differently"
        return Finding("unknown", reason, f"{_A_FLAG} More demonstrations may.")
    if figures[DISTANCE] <= NEAR and endings["played"] >= (1 - NEAR) * endings["shown"] and lowest >= _SURE:
        return Finding("matches", "it goes where the expert goes, and ends as the expert does")
    return Finding(
        "unknown", "it is near the expert, but not surely so in every episode", f"{_A_FLAG} More episodes may."
    )


def _covers_starts(endings: Result) -> bool:
    """Whether the demonstrations say how the played episodes should end.

    They also do if many all end alike, and the played starts are no stranger to them than they are to one another.
    """
    has_one_end = endings["demos"] >= _ENOUGH_DEMOS and endings["by_chance"] >= 1 - NEAR
    return endings["known_starts"] >= (endings["known_shown"] if has_one_end else 1) - NEAR


def _interval(share: float, count: int) -> list[float]:
    """Wilson's, of a share of that many episodes. SciPy's takes most of a second to import."""
    prior = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / count
    centre, margin = share + prior / 2, math.sqrt(prior * (share * (1 - share) + prior / 4))
    return [max((centre - margin) / (1 + prior), 0.0), min((centre + margin) / (1 + prior), 1.0)]


def _is_surely(figures: Result, relation: Literal["less", "greater"]) -> bool:
    """Whether the policy's rate of success is that, beside the demonstrator's, at the 5% level."""
    from scipy.stats import binomtest, fisher_exact

    count, experts = figures["episodes"], figures["expert_success_rate"]
    successes = round(figures["success_rate"] * count)
    if (demos := figures.get("expert_episodes")) is None:
        return binomtest(successes, count, experts, relation).pvalue < 0.05
    shown = round(experts * demos)
    return fisher_exact([[successes, count - successes], [shown, demos - shown]], relation).pvalue < 0.05


def _figures(verdict: Result) -> list[str]:
    if "return" in verdict:
        theirs = f", and the demonstrator's {verdict['expert_return']:.5g}" if "expert_return" in verdict else ""
        return [f"On {verdict['episodes']} fresh episodes, its return is {verdict['return']:.5g}{theirs}."]
    if DISTANCE not in verdict:
        return []
    (least, most), episodes = verdict["distance_interval"], f"{verdict['episodes']} fresh episodes"
    distance = (
        f"{verdict[DISTANCE]:.2f} ({least:.2f} to {most:.2f}), where 0 is held-out demonstrations and 1 is random play"
    )
    if "success_rate" not in verdict:
        return [f"On {episodes}, its expert_distance is {distance}."]
    least, most = verdict["success_interval"]
    success = f"It succeeds in {verdict['success_rate']:.0%} ({least:.0%} to {most:.0%}) of {episodes}"
    if "expert_success_rate" in verdict:
        success += f", and the demonstrator in {verdict['expert_success_rate']:.0%}"
        success += f" of {verdict['expert_episodes']}" if "expert_episodes" in verdict else ""
    return [f"{success}.", f"Its expert_distance is {distance}."]
