"""Off-policy algorithms that train an actor through its critics."""
