"""`imitate`: the recipes that it chooses from, how it chooses, and its verdict."""
