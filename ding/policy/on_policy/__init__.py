"""Policies that learn from their own latest rollouts."""
