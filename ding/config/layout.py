"""Finds the slips that a YAML or JSON parser passes over: a key given twice, and one that lost its indent."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import yaml

from ding.core.errors import Problems

PAIR_NAMES = ("main_config", "create_config")
_SECTIONS = ("env", "policy", "reward_model", "env_manager", "replay_buffer", "collector")
_PAIR_KEYS = (*_SECTIONS, "exp_name", "max_env_step", "max_train_iter", "seed")
_REWARD_KEYS = ("type", "expert_data_path", "expert_model_path", "data_path")
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:(?=\s*(null|\{\s*\})?))?|[{}\n]')


class Key(NamedTuple):
    """One key, as it is written. Keys are listed in the order of the file."""

    name: str
    line: int
    mapping: int  # the same for the keys of one dict
    depth: int  # 0 for main_config
    is_empty: bool
    holds_anchors: bool = False


def is_users_note(name: str) -> bool:
    """Whether a key is one that users keep for themselves, such as `_sweep` or `my_note`."""
    return bool(re.search(r"^[_$]|(^|_)(notes?|comments?|description)$", name))


def json_keys(text: str) -> Iterator[Key]:
    """The keys of a text that has already parsed as JSON."""
    line, open_mappings = 1, []
    for token in _JSON_TOKEN.finditer(text):
        if token[0] == "{":
            open_mappings.append(token.start())
        elif token[0] == "}":
            open_mappings.pop()
        elif token[2]:
            yield Key(json.loads(token[1]), line, open_mappings[-1], len(open_mappings) - 1, bool(token[3]))
        line += token[0].count("\n")


def yaml_keys(node: yaml.Node, anchored: set[yaml.Node], depth: int = 0) -> Iterator[Key]:
    """`anchored` holds the nodes that have an anchor. An alias is not followed."""
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            is_alias = value.start_mark.index < key.start_mark.index
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                holds_anchors = not is_alias and _holds_only_anchors(value, anchored)
                is_empty = value.tag.endswith(":null") and not value.value
                yield Key(key.value, key.start_mark.line + 1, id(node), depth, is_empty, holds_anchors)
            if not is_alias:
                yield from yaml_keys(value, anchored, depth + 1)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            if item.start_mark.index >= node.start_mark.index:
                yield from yaml_keys(item, anchored, depth + 1)


def _holds_only_anchors(node: yaml.Node, anchored: set[yaml.Node]) -> bool:
    if node in anchored or isinstance(node, yaml.ScalarNode):
        return node in anchored
    parts = [value for _, value in node.value] if isinstance(node, yaml.MappingNode) else node.value
    return bool(parts) and all(_holds_only_anchors(part, anchored) for part in parts)


def require_sound_layout(keys: Sequence[Key], file: object) -> None:
    """Beside the pair, a file may hold only anchors and the user's own notes."""
    problems = Problems(str(file))
    first: dict[tuple[int, str], Key] = {}
    has_pair = any(key.name in PAIR_NAMES for key in keys if key.depth == 0)  # else the reader says what is missing
    in_pair = False
    for before, key in zip([None, *keys], keys, strict=False):
        where = f"line {key.line}: {key.name}"
        if (earlier := first.setdefault((key.mapping, key.name), key)) is not key:
            problems.add(f"{where} is given twice, here and on line {earlier.line}. Keep one, or join them.")
        is_orphan = in_pair and key.depth <= 1 and key.name not in (*_PAIR_KEYS, *PAIR_NAMES) and not key.holds_anchors
        if key.depth == 0:
            in_pair = key.name in PAIR_NAMES
        if is_orphan and before and before.depth == 1 and before.is_empty and before.name in _SECTIONS:
            problems.add(f"{where} follows an empty {before.name}. Indent its keys under it, or remove it.")
        elif key.depth == 0 and has_pair and not in_pair and not key.holds_anchors:
            if key.name in (*_PAIR_KEYS, *_REWARD_KEYS):
                problems.add(f"{where} stands beside main_config, where it has no effect. Indent it under its section.")
            elif not is_users_note(key.name):
                problems.add(
                    f"{where} stands outside main_config and create_config, where it has no effect. Indent it under "
                    "its section, or start its name with _ if it is a note of your own."
                )
        elif is_orphan and key.name in _REWARD_KEYS:
            problems.add(f"{where} belongs to a section, such as reward_model. Indent it under that.")
    problems.raise_any()
