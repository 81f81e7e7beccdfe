"""Demonstration files. The layout is told from the content; docs/demonstrations.md describes each."""

from pathlib import Path

from ding.data.demos import Demos
from ding.data.formats import npz, pickled
from ding.utils.errors import InputError, describe
from ding.utils.files import PathLike, atomic_write, existing_file


def load_demos(path: PathLike) -> Demos:
    """Read a demonstration file. No code in it is run. Raises `InputError`, which names the file."""
    file = existing_file(path)
    try:
        with file.open("rb") as stream:
            magic = stream.read(8)
        if magic.startswith(b"PK"):
            return npz.read(file)
        if magic.startswith(b"\x80"):
            return pickled.read(file)
        raise InputError("It is not an .npz or a pickle of demonstrations." if magic else "It is empty.")
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except Exception as error:  # zip, zlib and pickle raise a dozen kinds on a file that was cut or altered
        raise InputError(f"{file} is damaged or cut short ({describe(error)}).") from error


def save_demos(demos: Demos, path: PathLike, by_episode: bool = False) -> None:
    """`by_episode` makes a `.pkl` a list of episodes, as DI-engine's episodic collector does."""
    file = Path(path).expanduser()
    with atomic_write(file) as stream:
        if file.suffix.lower() == ".pkl":
            pickled.write(demos, stream, by_episode)
        else:
            npz.write(demos, stream)
