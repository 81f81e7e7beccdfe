"""The types that all parts exchange, an env's spec, observations, state, errors and registries."""
