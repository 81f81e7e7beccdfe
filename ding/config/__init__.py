"""Reading config pairs, and binding them to the dataclasses that define every key."""

from typing import Any

from easydict import EasyDict

from ding.config.files import Tree, read_config

__all__ = ["compile_config", "read_config"]


def compile_config(
    cfg: Tree, *_: Any, seed: int | None = None, create_cfg: Tree | None = None, save_cfg: bool = False, **options: Any
) -> EasyDict:
    """A checked copy of the main config `cfg`, with every default, the types of `create_cfg`, and `seed`.

    With `save_cfg`, it is also written to `save_path` in the `exp_name` folder, unless that file exists.
    DI-engine's other arguments have no effect.
    """
    from ding.builder.experiment import compiled  # the keys are declared above this layer

    return compiled(cfg, create_cfg, seed, options.get("save_path", "total_config.py") if save_cfg else None)
