"""DI-engine's configs import this module for the env type `petting_zoo`, which ding always has."""
