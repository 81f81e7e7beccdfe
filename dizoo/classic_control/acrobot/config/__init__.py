"""Stock configs."""

from dizoo.exports import config_dicts

globals().update(config_dicts(__name__))
