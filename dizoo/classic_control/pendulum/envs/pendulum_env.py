"""The module that configs list in `import_names` for env type `pendulum`."""

import ding.envs  # noqa: F401  (registers it)
