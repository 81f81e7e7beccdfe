"""The main/create pair: read from Python, YAML or JSON, copied, overridden, and written back."""

import ast
import json
import math
import os
import pprint
import re
import runpy
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from easydict import EasyDict
from gymnasium import Space

from ding.config.guards import DEEPEST, MOST_VALUES, require_no_code, require_size_limits
from ding.config.layout import PAIR_NAMES, json_keys, require_sound_layout, yaml_keys
from ding.config.objects import is_note, plain, walk
from ding.core.errors import InputError, describe
from ding.utils.checkpoint import read_checkpoint
from ding.utils.files import PathLike, existing_file

Tree = dict[str, Any]
ConfigInput = PathLike | Sequence[Mapping[str, Any]]


class NamedPair(list[Tree]):
    """A pair that remembers the file that it came from, for messages."""

    def __init__(self, main: Tree, create: Tree, source: str) -> None:
        super().__init__([main, create])
        self.source = source


class _YamlLoader(yaml.SafeLoader):
    """YAML 1.1 reads `1e-3` and `None` as text, and nobody means that in a config."""


_YamlLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_YamlLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"None$"), ["N"])


def read_config(path: PathLike, trust: bool = False) -> tuple[EasyDict, EasyDict]:
    """The `main_config` and `create_config` of a `.py`, `.yaml` or `.json` file. A `.py` file is run.

    Of a checkpoint, they are the config that it was trained with, and it is that config's `policy.load_path`.
    A file that is not Python may name functions to call, and a checkpoint modules to import, only with `trust`.
    """
    file = existing_file(path)
    suffix = ".pth" if is_checkpoint(file) else file.suffix.lower()
    readers: dict[str, Callable[[Path], Any]] = {".py": lambda file: runpy.run_path(str(file)), ".pth": read_checkpoint}
    readers |= {".json": _read_json, ".yaml": _read_yaml, ".yml": _read_yaml}
    if suffix not in readers:
        raise InputError(f"{file} is not a config file: its name must end in .py, .yaml or .json.")
    try:
        content = readers[suffix](file)
    except InputError:
        raise
    except Exception as error:  # a Python config can raise anything
        if isinstance(error, RecursionError) and suffix != ".py":
            raise InputError(f"{file} is nested more than {DEEPEST} levels deep.") from None
        raise InputError(f"{file} cannot be read: {describe(error)}") from error
    missing = [
        name for name in PAIR_NAMES if not (isinstance(content, dict) and isinstance(content.get(name), Mapping))
    ]
    if missing:
        raise InputError(f"{file} must define {' and '.join(missing)}, each a dict.")

    trees = [content[name] for name in PAIR_NAMES]
    require_size_limits(trees, _parts, file, math.inf if suffix == ".py" else MOST_VALUES)
    main, create = map(copy_tree, trees)
    if suffix != ".py" and not trust:
        require_no_code(main, create, file, may_import=suffix != ".pth")
    if suffix == ".pth":
        main["seed"] = content.get("seed")
        for key in ("policy.load_path", "policy.learn.learner.load_path"):
            set_key(main, key, str(file))
        for key in [key for key, _ in walk(main, "") if key.endswith(".trust_pickle") and not trust]:
            set_key(main, key.removeprefix("."), False)
    return EasyDict(main), EasyDict(create)


def is_checkpoint(path: object) -> bool:
    return str(path).endswith((".pth", ".pth.tar"))


def _read_json(file: Path) -> Any:
    content = file.read_bytes()
    tree = json.loads(text := content.decode(json.detect_encoding(content)))
    require_sound_layout(list(json_keys(text)), file)
    return tree


def _read_yaml(file: Path) -> Any:
    """Checks the size with aliases expanded before it builds any value."""

    def parts(node: yaml.Node) -> list[yaml.Node]:
        if isinstance(node, yaml.MappingNode):
            return [part for pair in node.value for part in pair]
        return node.value if isinstance(node, yaml.SequenceNode) else []

    loader = _YamlLoader(file.read_bytes())
    anchors = loader.anchors  # the loader fills this dict as it reads, and then lets go of it
    require_size_limits(root := loader.get_single_node(), parts, file)
    require_sound_layout(list(yaml_keys(root, set(anchors.values()))) if root else [], file)
    return root and loader.construct_document(root)


def _parts(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, Mapping) else value if type(value) in (list, tuple) else ()


def load_pair(config: ConfigInput, trust: bool = False) -> NamedPair:
    """A private copy of what an entry function was given."""
    if isinstance(config, str | os.PathLike):
        main, create = read_config(config, trust)
        return NamedPair(copy_tree(main), copy_tree(create), str(config))
    if not (isinstance(config, Sequence) and len(config) == 2 and all(isinstance(part, Mapping) for part in config)):
        raise InputError("A config is a pair of dicts, (main_config, create_config), or the path of a config file.")
    require_size_limits(list(config), _parts, "The config", math.inf)
    return NamedPair(copy_tree(config[0]), copy_tree(config[1]), getattr(config, "source", ""))


def copy_tree(value: Any) -> Any:
    """Copy the dicts and lists. Other objects, such as classes and modules, are shared and never changed."""
    if isinstance(value, Mapping) and not isinstance(value, Space):  # a Dict space is a Mapping too
        return {key: copy_tree(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(copy_tree(item) for item in value)
    return value


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> Tree:
    """A copy of `base` with the values of `over`, at every depth."""
    both = [key for key in over if isinstance(base.get(key), dict) and isinstance(over[key], dict)]
    both = [key for key in both if not (is_note(base[key]) or is_note(over[key]))]
    return copy_tree({**base, **over, **{key: merged(base[key], over[key]) for key in both}})


def dotted(tree: Any, prefix: str = "") -> Tree:
    """Flattens nested dicts, and lists of dicts, to dotted keys. A saved object is given in its plain form."""
    tree = plain(tree) if is_note(tree) or isinstance(tree, list | tuple) else tree
    if isinstance(tree, list) and tree and all(isinstance(item, Mapping) and "type" in item for item in tree):
        tree = dict(enumerate(tree))
    if not isinstance(tree, Mapping):
        return {prefix: tree}
    parts = (dotted(value, f"{prefix}.{name}" if prefix else str(name)) for name, value in tree.items())
    return {key: value for part in parts for key, value in part.items()}


def absence_matters(key: str) -> bool:
    """Whether lacking this key makes a config different. Other keys may be newer than it, or of another type."""
    names_a_part = re.fullmatch(r"\w+(\.\d+)?\.type", key) is not None  # `policy.other.eps.type` is only a setting
    return names_a_part or ".columns." in key or key.startswith(("env.env_kwargs.", "env.wrappers"))


def changed_keys(old: Tree, new: Tree) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each dotted key that differs."""
    before, after = dotted(old), dotted(new)
    keys = [key for key in before | after if (key in before and key in after) or absence_matters(key)]
    return {key: (before.get(key), after.get(key)) for key in keys if before.get(key) != after.get(key)}


def set_key(tree: Tree, key: str, value: Any) -> None:
    """Set a dotted key, making sections as needed. A number picks an item of a list."""
    node: Any = tree
    *parents, leaf = key.split(".")
    try:
        for part in parents:
            node = node[int(part)] if isinstance(node, list | tuple) else node.setdefault(part, {})
        node[int(leaf) if isinstance(node, list) else leaf] = value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise InputError(f"{key} cannot be set: the config has a value, not a section, on the way to it.") from None


def set_setting(pair: Sequence[Tree], key: str, value: Any) -> None:
    """Set a dotted key in whichever of the two configs it belongs to. A reward model's type may stand in both."""
    main, create = pair
    is_type = key in ("env.type", "env_manager.type", "policy.type", "collector.type")
    if is_type or (key == "reward_model.type" and "reward_model" in create):
        set_key(create, key, value)
    if not is_type:
        set_key(main, key, value)


def parse_value(text: str) -> Any:
    """A value typed on the command line: a Python or JSON literal, or else the text itself."""
    for parse in (ast.literal_eval, json.loads):
        try:
            return parse(text)
        except (ValueError, SyntaxError):
            continue
    return text


def as_source(main: Tree, create: Tree) -> str:
    """A Python config file that holds the pair."""
    parts = [
        f"{name} = \\\n{pprint.pformat(tree, width=120, sort_dicts=False)}\n"
        for name, tree in zip(PAIR_NAMES, (main, create), strict=True)
    ]
    return "\n".join(["# Every setting of this run, defaults included.\nfrom math import inf, nan\n", *parts])
