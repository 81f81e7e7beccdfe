"""The command line: its flags, and the commands, grids and sweeps that they ask for."""
