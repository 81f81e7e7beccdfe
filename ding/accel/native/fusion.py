"""Joins kernels, so that values stay in registers, and drops those whose results nothing reads."""

from collections import Counter
from collections.abc import Collection, Sequence

from ding.accel.native.expressions import Expr, load
from ding.accel.native.kernels import Kernel, carried
from ding.accel.trace import Op
from ding.accel.views import Buffer, View

_CHEAP, _MOST_NODES = 2, 120
_AFTER_A_PRODUCT = 8  # the most work, since it is written out for each register of a tile


def fused(steps: Sequence[Kernel | Op]) -> list[Kernel | Op]:
    """A kernel takes over the work of those that made its operands. They then go, unless another still reads them."""
    steps = _needed(steps)
    readers, written = Counter[int](), dict[Buffer, int]()  # for each step; and the latest step to write each buffer
    for number, step in enumerate(steps):
        readers.update(written[buffer] for buffer in step.reads if buffer in written)
        written.update(dict.fromkeys(step.writes, number))

    written.clear()
    for number, step in enumerate(steps):
        if isinstance(step, Kernel) and not step.is_scatter:
            for buffer in dict.fromkeys([node.value.buffer for node in step.loads]):
                maker = steps[place] if (place := written.get(buffer)) is not None else None
                if place is None or not isinstance(maker, Kernel) or not maker.is_plain:
                    continue
                if all(written.get(operand, -1) < place for operand in maker.reads):  # they hold what the maker read
                    step = _joined(maker, step, is_sole=readers[place] == 1 and buffer.memory is None) or step
        steps[number] = step
        written.update(dict.fromkeys(step.writes, number))
    return _needed(steps)


def _joined(maker: Kernel, reader: Kernel, is_sole: bool) -> Kernel | None:
    loads = [node for node in reader.loads if node.value.buffer in maker.writes]
    if not loads or any(node.op == "pick" for node in loads) or len(maker.nodes) + len(reader.nodes) > _MOST_NODES:
        return None
    views = list(dict.fromkeys(node.value for node in loads))
    is_once = is_sole and len(views) * reader.size <= maker.targets[0].distinct
    joined = None
    if not maker.reductions and reader.column is None and (is_once or maker.work <= _CHEAP):
        joined = _inlined(maker, reader, views)
    if joined is None and is_once and not reader.reductions and reader.size == maker.targets[0].distinct:
        joined = _appended(maker, reader, views[0])
    return None if joined is None or joined.reads_what_it_writes() else joined


def _inlined(maker: Kernel, reader: Kernel, views: list[View]) -> Kernel | None:
    """The reader computes the maker's values, where it would have loaded them."""
    values: dict[View, Expr] = {}
    for view in views:
        if (moved := carried(maker.views, maker.targets[0], view)) is None or _loses_vectors(view, moved.values()):
            return None
        values[view] = maker.moved(moved)[0].value
    places = {store.target: store.target for store in reader.stores if store.target.op == "load"}
    return Kernel(reader.shape, reader.rewritten(lambda node: values.get(node.value, node), places))


def _appended(maker: Kernel, reader: Kernel, view: View) -> Kernel | None:
    """The maker goes on to do the reader's work, before it stores anything."""
    if (moved := carried(reader.views, view, maker.targets[0])) is None:
        return None
    if maker.column is not None:
        steps = [moved[place].strides[maker.column] for place in reader.targets]
        others = {other.strides[maker.column] for other in moved.values()}
        if steps != [1] or not others <= {0, 1} or maker.work + reader.work > _AFTER_A_PRODUCT:
            return None
    done = {node: maker.stores[0].value for node in reader.loads if node.value == view}
    return Kernel(maker.shape, reader.rewritten(lambda node: load(moved[node.value], *node.args), done), maker.column)


def _loses_vectors(view: View, others: Collection[View]) -> bool:
    """Whether a long run of neighbouring elements would have to be gathered. A copy that transposes is quicker."""
    axes = [axis for axis, stride in enumerate(view.strides) if stride == 1 and view.shape[axis] >= 8]
    return view.numel > 512 and any(other.strides[axis] > 1 for axis in axes for other in others)


def _needed(steps: Sequence[Kernel | Op]) -> list[Kernel | Op]:
    """Those that lead to a change in lasting memory, and those that may raise, as any call of torch may."""
    kept, live = [], set[Buffer]()
    for step in reversed(steps):
        if isinstance(step, Kernel):
            if not (step.checks or any(buffer in live or buffer.memory is not None for buffer in step.writes)):
                continue
            if not step.is_scatter:
                live -= {view.buffer for view in step.targets if view.distinct == view.buffer.size}
        live.update(step.reads)
        kept.append(step)
    return kept[::-1]
