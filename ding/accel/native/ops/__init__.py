"""The rule for each ATen op that the compiler knows. Importing these modules registers them."""

from ding.accel.native.ops import convolution, copies, indexing, layers, lstm, pointwise, reductions  # noqa: F401
