"""Playing envs with a policy: for training data, for evaluation, and for demonstrations."""
