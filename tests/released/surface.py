"""Describes what programs can depend on: public names, their arguments, config keys and flags.

At a release, run `python tests/released/surface.py > tests/released/surface.json`.
"""

import importlib
import inspect
import json
import re

MODULES = (
    *("ding.entry", "ding.config", "ding.data", "ding.data.buffer", "ding.data.types", "ding.envs", "ding.llm"),
    *("ding.llm.function_registry", "ding.policy", "ding.reward_model", "ding.rl_utils", "ding.utils"),
)
POLICY_MEMBERS = ("compute_single_action", "export", "collect_mode", "eval_mode", "learn_mode")


def arguments(function):
    """Each as `name`, `name=default`, or with a leading `*` if it cannot be given by position."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        "*" * (p.kind is p.KEYWORD_ONLY) + str(p.replace(annotation=p.empty)).split(" at 0x")[0] for p in parameters
    ]


def names():
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = arguments(value) if name != "Policy" else []
            if inspect.isclass(value):
                own = [member for base in value.__mro__ if base.__module__.startswith("ding") for member in vars(base)]
                for member in POLICY_MEMBERS if name == "Policy" else own:
                    if not member.startswith("_"):
                        found[f"{path}.{member}"] = arguments(getattr(value, member))
    return found


def keys():
    """The default of each key, by the section of the config reference that lists it."""
    from ding.cli.reference import render

    found, shared = {}, []
    for section in re.split(r"\n##+ ", render())[1:]:
        title, *lines = section.splitlines()
        rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("| `")]
        if title.startswith("Keys that several"):
            shared = rows
            continue
        found[title] = {row[0].strip("`"): row[1].strip("`") for row in rows}
        listed = "".join(line for line in lines if line.startswith("Shared keys:"))
        for short, own in re.findall(r"`([\w.]+)`(?: \(here (`.*?`|required)\))?", listed):
            same = [row for row in shared if row[0].strip("`").partition(".")[2] == short]
            (row,) = [row for row in same if len(same) == 1 or title.split("`")[1] in _types_named_by(row)]
            found[title][row[0].strip("`")] = (own or row[1]).strip("`")
    return found


def _types_named_by(row):
    return row[-1].rpartition("(")[2].rstrip(")").split(", ")


def flags():
    from ding.entry.cli import main

    return {flag: sorted(getattr(option.type, "choices", ())) for option in main.params for flag in option.opts}


if __name__ == "__main__":
    parts = {"names": names(), "keys": keys(), "flags": flags()}
    rows = (",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) for part in parts.values())
    print("{\n" + ",\n".join(f' "{name}": {{\n{lines}\n }}' for name, lines in zip(parts, rows, strict=True)) + "\n}")
