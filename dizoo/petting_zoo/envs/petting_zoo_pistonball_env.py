"""DI-engine's configs import this module for the env type `petting_zoo_pistonball`, which ding always has."""
