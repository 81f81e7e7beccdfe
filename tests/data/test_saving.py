"""Saving demonstrations loses neither what they hold nor what the file held."""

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
