"""Several learners under `torchrun`, and Ray clusters."""
