"""Says in plain words how near `imitate` came, by the final evaluation of the policy that it returns."""

from collections.abc import Mapping
from typing import Any

from ding.imitation.recipe import MATCHED
from ding.pipeline.callback import Callback
from ding.pipeline.ranking import DISTANCE
from ding.utils.log import logger
from ding.utils.run_folder import RunFolder

_NEAR = 2 * MATCHED  # two evaluations of one policy differ by about that margin
_FAR = 0.7


class Verdict(Callback):
    def on_end(self, trainer: Any) -> None:
        if (result := trainer.result) is None or DISTANCE not in result:
            return
        file = RunFolder(trainer.folder).best
        saved = f"It is the policy after {result['best']['env_step']:,.0f} env steps, and is saved in {file}."
        facts, advice = f"{_facts(result)} {saved}", "More env steps or more demonstrations may help."
        if isinstance(shortfall := shortfall_of(result), str):
            logger.warning("The policy cannot be judged, since %s. %s", shortfall, facts)
        elif shortfall <= _NEAR:
            logger.info("The policy matches the expert. %s", facts)
        elif shortfall <= _FAR:
            logger.warning("The policy is only part of the way to the expert. %s %s", facts, advice)
        else:
            check = "Check that the demonstrations are of this env, in its units and its order of values."
            logger.warning("Imitation failed. %s %s %s", facts, advice, check)


def shortfall_of(result: Mapping[str, Any]) -> float | str:
    """From 0, the expert's match, to 1. Or why it cannot be told."""
    distance, is_telling = result[DISTANCE], result["random_distance"] >= 1
    if result["eval_metric"] != "success_rate":
        return distance if is_telling else "the states of these demonstrations can hardly be told from random play's"
    rate, experts = result["success_rate"], result.get("expert_success_rate")
    if experts is None:  # then only a rate near 1, or states far from the expert's, settle it
        if 1 - rate <= _NEAR or (is_telling and distance > _NEAR):
            return min(1 - rate, distance if distance > _NEAR else 1)
        return "the demonstrations do not say how often the demonstrator succeeded"
    if not experts:
        return "no demonstration succeeded"
    if (shortfall := 1 - rate / experts) <= _NEAR:
        return shortfall

    from scipy.stats import fisher_exact

    sides = (rate, len(result["eval_value_raw"])), (experts, result["expert_episodes"])
    counts = [(round(share * count), round((1 - share) * count)) for share, count in sides]
    if fisher_exact(counts, "less").pvalue < 0.05:
        return shortfall
    return "there are too few episodes to tell its rate of success from the demonstrator's"


def _facts(result: Mapping[str, Any]) -> str:
    facts = f"Its expert_distance is {result[DISTANCE]:.2f}, where 0 is held-out demonstrations and 1 is random play."
    if "success_rate" not in result:
        return facts
    success = f"It succeeds in {result['success_rate']:.0%} of {len(result['eval_value_raw'])} fresh episodes"
    if "expert_success_rate" in result:
        success += f", and the demonstrator in {result['expert_success_rate']:.0%} of {result['expert_episodes']}"
    return f"{success}. {facts}"
