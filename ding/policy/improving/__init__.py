"""RL that starts from a clone of demonstrations."""
