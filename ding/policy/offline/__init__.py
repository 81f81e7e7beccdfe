"""Policies that learn from a dataset, and step envs only to be evaluated."""
