"""Saving demonstrations loses neither what they hold nor what the file held."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ding.data import Demos, load_demos
from ding.utils import InputError


def numbered(number):
    return Demos.from_arrays(np.arange(4.0) + number, [0, 1, 0, 1], np.arange(1.0, 5) + number, truncated=[0, 0, 0, 1])


@pytest.mark.parametrize("suffix", [".npz", ".pkl", ".csv", ".hdf5", ".parquet"])
def test_a_file_that_is_saved_over_is_kept_once_and_left_out_of_its_folder(suffix, caplog):
    for number in (1, 1, 2, 3, 3):
        numbered(number).save(f"set/mine{suffix}")
    found = {file.stem: load_demos(file).obs.min() for file in Path("set").iterdir()}
    assert found == {"mine": 3, "mine.earlier-1": 1, "mine.earlier-2": 2}
    assert f"kept as {Path('set', 'mine.earlier-2' + suffix)}" in caplog.text
    assert len(load_demos("set")) == 4


@pytest.mark.parametrize("name", ["a.xlsx", "a.json", "a.pt", "a.pkl.gz", "a.txt"])
def test_a_name_that_says_another_format_is_refused(name):
    with pytest.raises(InputError, match=r"saved as \.npz"):
        numbered(0).save(name)
    assert not Path(name).exists()


@pytest.mark.parametrize("name", ["a.npz", "a.pkl", "a.csv", "a.hdf5", "a.parquet"])
def test_what_is_unknown_stays_unknown(name):
    open_ended = Demos.from_arrays(np.arange(5.0), [0] * 5, episode=[0, 0, 1, 1, 1])
    replace(Demos.concatenate([open_ended, numbered(9)]), starts_mid_episode=True).save(name)
    demos = load_demos(name)
    assert demos.unknown_next_obs.nonzero()[0].tolist() == demos.unknown_end.nonzero()[0].tolist() == [1, 4]
    assert (demos.terminated.any(), demos.starts_mid_episode) == (False, True)


def test_a_file_that_only_repeats_its_last_observations_does_not_know_them():
    obs, ends = np.arange(6.0), np.arange(6) % 3 == 2
    columns = dict(obs=obs, action=0 * obs, terminated=0 * ends, truncated=ends, episode=obs // 3, format_version=1)
    np.savez("a.npz", **columns, next_obs=obs + ~ends)
    assert load_demos("a.npz").unknown_next_obs.tolist() == ends.tolist()
