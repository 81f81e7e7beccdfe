"""Demonstrations: in memory, in files, and checked against an env."""
