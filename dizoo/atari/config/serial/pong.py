"""Where DI-engine's scripts look for the configs of Pong."""

from dizoo.exports import config_dicts

globals().update(config_dicts("dizoo.atari.config"))
