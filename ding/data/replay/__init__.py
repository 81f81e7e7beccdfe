"""Keeps the raw steps of a run, and draws from them."""
