"""Finds the demonstrations that look wrong."""
