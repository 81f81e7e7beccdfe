"""The former name of pendulum_no_velocity_rnn_sac.py. It keeps its own folder, so that its runs resume."""

from pathlib import Path

from ding.config import read_config

main_config, create_config = read_config(Path(__file__).with_name("pendulum_no_velocity_rnn_sac.py"))
main_config.exp_name = "runs/pendulum_novel_rnn_sac"
