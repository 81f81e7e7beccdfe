"""Rewards that are learned from which of two attempts is the better."""
