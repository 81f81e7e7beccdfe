"""Opens pickles of plain data without running their code. Torch tensors come back as NumPy arrays."""

import codecs
import collections
import io
import pickle
from typing import Any, BinaryIO, ClassVar

import numpy as np

from ding.core.errors import InputError


def load(stream: BinaryIO) -> Any:
    return _DataUnpickler(stream).load()


class _Unpickler(pickle.Unpickler):
    allowed: ClassVar[dict[str, Any]]

    def find_class(self, module: str, name: str) -> Any:
        found = self.allowed.get(f"{module.replace('numpy.core', 'numpy._core')}.{name}")
        if found is None:
            raise InputError(
                f"The pickle asks for {module}.{name}, which is not plain data and could run code. "
                "If you trust the file, set trust_pickle."
            )
        return found


class _StorageUnpickler(_Unpickler):
    """For the stream that torch nests in every pickled tensor, where a storage class only names a dtype."""

    allowed: ClassVar = {
        f"torch.{name}Storage": np.dtype(code)
        for name, code in dict(
            Float="<f4", Double="<f8", Half="<f2", Long="<i8", Int="<i4", Short="<i2", Char="i1", Byte="u1", Bool="?"
        ).items()
    }

    def persistent_load(self, description: Any) -> Any:
        return description


def _load_storage(content: bytes) -> np.ndarray:
    """Five pickles (magic number, version, platform, the storage's description, its key), a count, then the values."""
    stream = io.BytesIO(content)
    _, _, _, description, _ = (_StorageUnpickler(stream).load() for _ in range(5))
    return np.frombuffer(content, dtype=description[1], count=description[4], offset=stream.tell() + 8)


def _rebuild_tensor(storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> Any:
    size = storage.itemsize  # NumPy checks that the view stays within the storage
    return _array(shape, storage.dtype, storage, offset * size, tuple(stride * size for stride in strides))


def _array(shape: Any, dtype: Any, *view: Any) -> np.ndarray:
    if np.dtype(dtype).hasobject:  # a view of raw bytes as objects would be a view of forged pointers
        raise InputError("The pickle builds an array of objects from raw bytes, which is not plain data.")
    return np.ndarray(shape, dtype, *view)


class _DataUnpickler(_Unpickler):
    allowed: ClassVar = {
        "collections.OrderedDict": collections.OrderedDict,
        "collections.deque": collections.deque,
        "easydict.EasyDict": collections.OrderedDict,
        "_codecs.encode": codecs.encode,  # how protocol 2 writes bytes
        "__builtin__.bytes": lambda: b"",  # and empty bytes
        "numpy.dtype": np.dtype,
        "numpy.ndarray": _array,
        "numpy._core.multiarray._reconstruct": lambda _, shape, dtype: _array(shape, dtype),
        "numpy._core.multiarray.scalar": lambda dtype, content: _array((), dtype, content)[()],
        "numpy._core.numeric._frombuffer": np.empty(1).__reduce_ex__(5)[0],
        "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
        "torch.storage._load_from_bytes": _load_storage,
    }
