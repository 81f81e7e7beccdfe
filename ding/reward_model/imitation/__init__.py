"""Reward models that pay the agent for behaving like an expert's demonstrations."""
