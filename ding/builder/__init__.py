"""The one way from a config pair to the parts of a run, be its data envs, a dataset or prompts."""
