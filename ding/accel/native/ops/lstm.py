"""One layer of torch's fused LSTM. Only the recurrent part runs step by step, and the steps share their code."""

from itertools import chain
from typing import Any, NamedTuple

from ding.accel.native.expressions import load, sigmoid, tanh, total
from ding.accel.native.ops.layers import add_product
from ding.accel.native.products import contract
from ding.accel.native.program import Program, require, rule
from ding.accel.views import View

_LSTM = 2  # among oneDNN's kinds of recurrent layer


class _Kept(NamedTuple):
    """For the backward pass, in place of oneDNN's workspace. The states start with those before the first step."""

    gates: View  # after their activations, [time, batch, 4 * size]
    hidden: View  # [time + 1, batch, size]
    cell: View


@rule("mkldnn_rnn_layer")
def _forward(program: Program, results: list[Any], x: View, *args: Any) -> None:
    w_input, w_hidden, b_input, b_hidden, first_hidden, first_cell, reverse, packed, mode, size, _, has_bias, *_ = args
    require(mode == _LSTM, not reverse, not packed, first_hidden.ndim == 2)
    steps, batch, _ = x.shape
    gates = View.new((steps, batch, 4 * size), x.dtype)
    hidden, cell = (View.new((steps + 1, batch, size), x.dtype) for _ in range(2))
    bias = program.temporary(load(b_input) + load(b_hidden), b_input.shape).value if has_bias else None
    add_product(program, gates, bias, x, w_input.permute(None, 1, 0))
    program.store(hidden.select(0, 0), first_hidden, cell.select(0, 0), first_cell)
    w_hidden = program.laid_out(w_hidden.permute(1, 0), [0, 1])
    for step in range(steps):
        now, sums = gates.select(0, step), View.new((batch, 4 * size), x.dtype)
        add_product(program, sums, now, hidden.select(0, step), w_hidden)
        activations = (sigmoid, sigmoid, tanh, sigmoid)
        keep, forget, new, out = values = [f(load(part)) for f, part in zip(activations, sums.chunks(4), strict=True)]
        state = forget * load(cell.select(0, step)) + keep * new
        stores = chain(*zip(now.chunks(4), values, strict=True))
        program.store(cell.select(0, step + 1), state, hidden.select(0, step + 1), out * tanh(state), *stores)
    outputs, last_hidden, last_cell, workspace = results
    program.store(outputs, hidden.narrow(0, 1, steps))
    program.store(last_hidden, hidden.select(0, steps))
    program.store(last_cell, cell.select(0, steps))
    if workspace is not None:
        program.private[workspace.buffer] = _Kept(gates, hidden, cell)


@rule("mkldnn_rnn_layer_backward")
def _backward(program: Program, results: list[Any], x: View, w_input: View, w_hidden: View, *args: Any) -> None:
    # The first seven are the biases, the first states and the results, which `_Kept` makes needless.
    grad_outputs, grad_hidden, grad_cell, _reverse, _mode, _size, _layers, has_bias, *_, workspace = args[7:]
    require(workspace.buffer in program.private)
    gates, hidden, cell = program.private[workspace.buffer]
    to_x, to_w_input, to_w_hidden, *to_biases, to_hidden, to_cell = results
    to_gates = View.new(gates.shape, x.dtype)
    program.store(to_hidden, 0 if grad_hidden is None else grad_hidden)
    program.store(to_cell, 0 if grad_cell is None else grad_cell)
    for step in reversed(range(x.shape[0])):
        keep, forget, new, out = map(load, gates.select(0, step).chunks(4))
        by_hidden = load(to_hidden) if grad_outputs is None else load(to_hidden) + load(grad_outputs.select(0, step))
        squashed = tanh(load(cell.select(0, step + 1)))
        by_cell = load(to_cell) + by_hidden * out * (1 - squashed * squashed)
        slopes = (
            by_cell * new * keep * (1 - keep),
            by_cell * load(cell.select(0, step)) * forget * (1 - forget),
            by_cell * keep * (1 - new * new),
            by_hidden * squashed * out * (1 - out),
        )
        now = to_gates.select(0, step)
        program.store(to_cell, by_cell * forget, *chain(*zip(now.chunks(4), slopes, strict=True)))
        add_product(program, to_hidden, None, now, w_hidden)
    add_product(program, to_x, None, to_gates, w_input.unsqueeze(0))
    for to_weight, inputs in ((to_w_input, x), (to_w_hidden, hidden.narrow(0, 0, x.shape[0]))):
        contract(program, to_weight.permute(None, None, 0, 1), to_gates.unsqueeze(3), inputs.unsqueeze(2))
    for to_bias in to_biases:
        if to_bias is not None:
            program.store(to_bias, total(load(to_gates)) if has_bias else 0)
