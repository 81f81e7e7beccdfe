"""Policies that act on learned action values."""
