"""Reward models that pay the agent for reaching what it has rarely seen."""
