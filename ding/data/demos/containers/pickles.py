"""Pickles and `torch.save` files, opened with nothing imported or run. An object comes back as its attributes."""

import codecs
import collections
import importlib
import io
import mmap
import pickle
import types
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from ding.core.errors import InputError
from ding.data.demos.containers.sharing import unless_inflated
from ding.data.demos.trees import Inert

_STORAGES = dict(
    Float="<f4", Double="<f8", Half="<f2", Long="<i8", Int="<i4", Short="<i2", Char="i1", Byte="u1", Bool="?"
)
_JOBLIB = "It was written by joblib, whose reader can run code. If you trust the file, set trust_pickle."


def load(stream: IO[bytes], trusted: bool) -> Any:
    return unless_inflated(pickle.load(stream) if trusted else _DataUnpickler(stream).load())


def read(file: Path, trusted: bool) -> Any:
    """The file's value, or a list if several were dumped one after another."""
    with file.open("rb") as stream:
        if _names_joblib(stream):
            return read_joblib(file, trusted)
        found = [load(stream, trusted)]
        if isinstance(found[0], int) and found[0] == torch.serialization.MAGIC_NUMBER:
            return read_torch(file, trusted)
        while stream.peek(1).startswith(b"\x80"):
            found.append(load(stream, trusted))
    return found[0] if len(found) == 1 else found


def _names_joblib(stream: IO[bytes]) -> bool:
    """Whether joblib wrote it. joblib puts raw arrays between the pickle's instructions, so it needs its own reader."""
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"joblib.numpy_pickle", 0, 2**20) >= 0


def is_deflated(start: bytes) -> bool:
    """Whether it begins a pickle that zlib has compressed, as joblib does by default."""
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(start, 1) == b"\x80"
    return False


def read_joblib(file: Path, trusted: bool) -> Any:
    if not trusted:
        raise InputError(_JOBLIB)
    try:
        return unless_inflated(importlib.import_module("joblib").load(file))
    except ModuleNotFoundError as error:
        raise InputError(f"It was written by joblib, and needs the package {error.name}. Install that.") from None


def read_torch(file: Path, trusted: bool) -> Any:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise InputError("It is a TorchScript program, not data.")
    module: Any = pickle
    if not trusted:
        module = types.ModuleType("data_only")
        vars(module).update(Unpickler=_DataUnpickler, load=lambda stream, **_: load(stream, False))
    with file.open("rb") as stream:
        return unless_inflated(torch.load(stream, "cpu", pickle_module=module, weights_only=False))


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        whole = f"{module.replace('numpy.core', 'numpy._core').replace('copy_reg', 'copyreg')}.{name}"
        if module.startswith("pandas") and name == "DataFrame":
            raise InputError("It holds a pandas table, which needs its own code. If you trust it, set trust_pickle.")
        if module.startswith("joblib"):
            raise InputError(_JOBLIB)
        return _PLAIN_DATA.get(whole) or type(whole, (Inert,), {})


class _StorageUnpickler(pickle.Unpickler):
    """For the stream that torch nests in every pickled tensor, where a storage class only names a dtype."""

    def find_class(self, module: str, name: str) -> Any:
        if module != "torch" or (code := _STORAGES.get(name.removesuffix("Storage"))) is None:
            raise InputError(f"A tensor in it asks for {module}.{name}. If you trust the file, set trust_pickle.")
        return np.dtype(code)

    def persistent_load(self, description: Any) -> Any:
        return description


def _load_storage(content: bytes) -> np.ndarray:
    """Five pickles (magic number, version, platform, the storage's description, its key), a count, then the values.

    It takes a tenth of the time of `torch.load`, and a file has several for each step.
    """
    stream = io.BytesIO(content)
    _, _, _, description, _ = (_StorageUnpickler(stream).load() for _ in range(5))
    return np.frombuffer(content, dtype=description[1], count=description[4], offset=stream.tell() + 8)


def _rebuild_tensor(storage: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> Any:
    if isinstance(storage, torch.TypedStorage):
        return torch._utils._rebuild_tensor(storage, offset, shape, strides)
    size = storage.itemsize  # NumPy checks that the view stays within the storage
    return _array(shape, storage.dtype, storage, offset * size, tuple(stride * size for stride in strides))


def _array(shape: Any, dtype: Any, *view: Any) -> np.ndarray:
    if np.dtype(dtype).hasobject:  # a view of raw bytes as objects would be a view of forged pointers
        raise InputError("The pickle builds an array of objects from raw bytes, which is not plain data.")
    return np.ndarray(shape, dtype, *view)


def _first(value: Any, *_: Any) -> Any:
    return value


def _old_object(kind: Any, _: Any, content: Any) -> Any:
    """How protocols 0 and 1 make an object."""
    made = Inert()
    made.content = () if content is None else content
    return made


def _of_torch(owner: Any, name: str) -> Any:
    """How `torch.from_numpy` and its like are pickled."""
    return _first if name in ("from_numpy", "tensor") else type(str(name), (Inert,), {})


_PLAIN_DATA: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": lambda *_: {},
    "collections.deque": collections.deque,
    "easydict.EasyDict": collections.OrderedDict,
    "copyreg._reconstructor": _old_object,
    "builtins.getattr": _of_torch,
    "_codecs.encode": codecs.encode,  # how protocol 2 writes bytes
    "__builtin__.bytes": lambda: b"",  # and empty bytes
    "numpy.dtype": np.dtype,
    "numpy.ndarray": _array,
    "numpy._core.multiarray._reconstruct": lambda _, shape, dtype: _array(shape, dtype),
    "numpy._core.multiarray.scalar": lambda dtype, content: _array((), dtype, content)[()],
    "numpy._core.numeric._frombuffer": np.empty(1).__reduce_ex__(5)[0],
    "torch._utils._rebuild_parameter": _first,
    "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
    "torch.storage._load_from_bytes": _load_storage,
}
