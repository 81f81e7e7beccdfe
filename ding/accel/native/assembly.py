"""Writes one kernel's function in LLVM's assembly language: loops, loads, stores and arithmetic, on vectors.

The function takes an array with the address of each view, and returns whether an index was out of range.
"""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from ding.accel.native.expressions import Expr
from ding.accel.native.functions import FUNCTIONS
from ding.accel.native.kernels import Axis
from ding.accel.views import View

TYPES = {torch.float32: "float", torch.float64: "double", torch.bool: "i1", torch.uint8: "i8", torch.int8: "i8"}
TYPES |= {torch.int16: "i16", torch.int32: "i32", torch.int64: "i64"}
_FOR_BOOLS = {"add": "or", "sub": "xor", "mul": "and"}


class Value(NamedTuple):
    name: str
    element: str
    lanes: int

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {self.element}>"

    @property
    def suffix(self) -> str:
        """As in the name of an intrinsic."""
        return f"v{self.lanes}" + {"float": "f32", "double": "f64"}.get(self.element, self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Pointers = list[str]  # to each view's element at the current index
Body = Callable[[Pointers, list[int], list[Value]], list[Value]]


class Function:
    def __init__(self, views: Sequence[View]) -> None:
        self.views, self.slots = views, {view: slot for slot, view in enumerate(views)}
        self.declarations: set[str] = set()
        self._lines, self._block = ["start:", "%fault = alloca i1", "store i1 false, ptr %fault"], "start"
        places = [self._emit(f"getelementptr i64, ptr %views, i64 {slot}") for slot in range(len(views))]
        self.start: Pointers = [self._emit(f"load ptr, ptr {place}") for place in places]

    def source(self, name: str) -> str:
        self._lines.append(f"ret i8 {self._emit('zext i1 ' + self._emit('load i1, ptr %fault') + ' to i8')}")
        return f"define i8 @{name}(ptr %views) nounwind {{\n" + "\n".join(self._lines) + "\n}"

    # Loops.

    def over(
        self, tiles: Sequence[tuple[Axis, int]], at: Pointers, body: Body, state: Sequence[Value] = ()
    ) -> list[Value]:
        """Nested loops, each in steps of a tile, and then over what is left. `body` is told the size of each tile.

        It takes the state that the last pass left, and returns the next.
        """
        if not tiles:
            return body(at, [], list(state))
        (axis, tile), *inner = tiles

        def one_tile(size: int, at: Pointers, state: Sequence[Value]) -> list[Value]:
            return self.over(inner, at, lambda at, sizes, state: body(at, [size, *sizes], state), state)

        count, left = divmod(axis.size, tile)
        if count == 1:
            state = one_tile(tile, at, state)
        elif count:
            before, head, place = self._block, f"loop{len(self._lines)}", len(self._lines) + 2
            self._lines += [f"br label %{head}", f"{head}:", ""]
            self._block = head
            pointers = [f"%{head}.p{slot}" if stride else at[slot] for slot, stride in enumerate(axis.strides)]
            values = [value._replace(name=f"%{head}.v{number}") for number, value in enumerate(state)]
            results, moved = one_tile(tile, pointers, values), self.moved(pointers, axis, tile)
            passes = self._emit(f"add i64 %{head}.n, 1")
            phis: list[tuple[str, ...]] = [(f"%{head}.n", "i64", "0", passes)]
            phis += [(now, "ptr", *ends) for now, *ends in zip(pointers, at, moved, strict=True) if now != ends[0]]
            phis += [(v.name, v.type, a.name, b.name) for v, a, b in zip(values, state, results, strict=True)]
            self._lines[place] = "\n".join(
                f"{name} = phi {kind} [{first}, %{before}], [{later}, %{self._block}]"
                for name, kind, first, later in phis
            )
            is_done, self._block = self._emit(f"icmp eq i64 {passes}, {count}"), f"{head}.end"
            self._lines += [f"br i1 {is_done}, label %{self._block}, label %{head}", f"{self._block}:"]
            state = results
        return one_tile(left, self.moved(at, axis, count * tile), state) if left else list(state)

    def moved(self, at: Pointers, axis: Axis, steps: int) -> Pointers:
        return [self.ahead(at, slot, steps * stride) for slot, stride in enumerate(axis.strides)]

    def ahead(self, at: Pointers, slot: int, elements: int) -> str:
        distance = elements * self.views[slot].dtype.itemsize
        return self._emit(f"getelementptr i8, ptr {at[slot]}, i64 {distance}") if distance else at[slot]

    # Memory. A bool is a byte there.

    def load(self, pointer: str, dtype: torch.dtype, stride: int, lanes: int, offsets: Value | None = None) -> Value:
        """Lanes that lie `stride` elements apart, and each a further offset away."""
        kept = Value("", "i8" if dtype == torch.bool else TYPES[dtype], lanes)
        if offsets is None and stride == 0 and lanes > 1:
            return self.shuffle(self.load(pointer, dtype, 1, 1), [0] * lanes)
        if offsets is None and (stride == 1 or lanes == 1):
            value = self.value(kept, f"load {kept.type}, ptr {pointer}, align 1")
        else:
            value = kept._replace(name="poison")
            for lane, place in enumerate(self._places(pointer, kept, stride, offsets)):
                element = self._emit(f"load {kept.element}, ptr {place}, align 1")
                value = self.value(kept, f"insertelement {value}, {kept.element} {element}, i32 {lane}")
        return self._cast(value, torch.uint8, dtype) if dtype == torch.bool else value

    def store(self, pointer: str, value: Value, stride: int, offsets: Value | None = None) -> None:
        value = self._cast(value, torch.bool, torch.uint8) if value.element == "i1" else value
        if offsets is None and (stride == 1 or value.lanes == 1):
            self._lines.append(f"store {value}, ptr {pointer}, align 1")
            return
        for lane, place in enumerate(self._places(pointer, value, stride, offsets)):
            element = self._emit(f"extractelement {value}, i32 {lane}")
            self._lines.append(f"store {value.element} {element}, ptr {place}, align 1")

    def _places(self, pointer: str, model: Value, stride: int, offsets: Value | None) -> list[str]:
        places = []
        for lane in range(model.lanes):
            place = self._emit(f"getelementptr {model.element}, ptr {pointer}, i64 {lane * stride}")
            if offsets is not None:
                offset = self._emit(f"extractelement {offsets}, i32 {lane}")
                place = self._emit(f"getelementptr {model.element}, ptr {place}, i64 {offset}")
            places.append(place)
        return places

    # Arithmetic.

    def evaluate(self, node: Expr, at: Pointers, along: Axis, lanes: int, known: dict[Expr, Value]) -> Value:
        """For `lanes` neighbouring indices along an axis. `known` has the nodes that are computed already."""
        if node not in known:
            args = [self.evaluate(arg, at, along, lanes, known) for arg in node.args]
            if node.op in ("load", "pick"):
                slot = self.slots[node.value]
                known[node] = self.load(at[slot], node.dtype, along.strides[slot], lanes, *args)
            elif node.op == "constant":
                known[node] = self.constant(node.value, node.dtype, lanes)
            elif node.op in FUNCTIONS and node.dtype == torch.float32:
                known[node] = self.evaluate(FUNCTIONS[node.op](*node.args), at, along, lanes, known)
            else:
                known[node] = self._operation(node, args)
        return known[node]

    def _operation(self, node: Expr, args: list[Value]) -> Value:
        op, (x, *others), dtype = node.op, args, node.args[0].dtype
        result, operands = Value("", TYPES[node.dtype], x.lanes), ", ".join([str(x), *(other.name for other in others)])
        sign = "f" if dtype.is_floating_point else "s" if dtype.is_signed else "u"
        if op == "cast":
            return self._cast(x, dtype, node.dtype)
        if op == "checked":
            return self._checked(x, node.value)
        if op in ("lt", "le", "eq", "ne"):
            ordering = sign if op in ("lt", "le") else ""
            text = f"fcmp {'u' if op == 'ne' else 'o'}{op}" if sign == "f" else f"icmp {ordering}{op}"
        elif op in ("add", "sub", "mul", "neg"):
            text = "f" + op if sign == "f" else _FOR_BOOLS[op] if dtype == torch.bool else op
        elif op in ("div", "rem"):
            text = sign + op
        elif op in ("and", "or", "xor", "shl", "ashr"):
            text = op
        elif op == "bitcast":
            text, operands = op, f"{x} to {result.type}"
        elif op == "select":
            text, operands = op, ", ".join(map(str, args))
        else:
            return self.call(op, *args)
        return self.value(result, f"{text} {operands}")

    def _cast(self, x: Value, source: torch.dtype, target: torch.dtype) -> Value:
        result, sign = Value("", TYPES[target], x.lanes), "s" if source.is_signed else "u"
        if target == torch.bool:
            return self.value(result, f"{'fcmp une' if source.is_floating_point else 'icmp ne'} {x}, zeroinitializer")
        if source.is_floating_point and not target.is_floating_point:
            whole = result._replace(element="i32" if target == torch.int32 else "i64")
            whole = self.value(whole, f"freeze {self.value(whole, f'fptosi {x} to {whole.type}')}")  # even of a NaN
            return whole if whole.element == result.element else self._cast(whole, torch.int64, target)
        if target.is_floating_point:
            op = ("fpext" if target == torch.float64 else "fptrunc") if source.is_floating_point else f"{sign}itofp"
        elif x.element == result.element:
            return x
        else:
            op = "trunc" if target.itemsize < source.itemsize else "sext" if source.is_signed else "zext"
        return self.value(result, f"{op} {x} to {result.type}")

    def _checked(self, index: Value, size: int) -> Value:
        """One that is out of range is noted, and replaced by 0."""
        limit = self.constant(size, torch.int64, index.lanes)
        is_out = self.value(Value("", "i1", index.lanes), f"icmp uge {index}, {limit.name}")
        noted = self._emit(f"or i1 {self._emit('load i1, ptr %fault')}, {self.horizontal('or', is_out)}")
        self._lines.append(f"store i1 {noted}, ptr %fault")
        return self.value(index, f"select {is_out}, {index.type} zeroinitializer, {index}")

    def call(self, intrinsic: str, *args: Value) -> Value:
        name = f"{args[0].type} @llvm.{intrinsic}.{args[0].suffix}"
        self.declarations.add(f"declare {name}({', '.join(arg.type for arg in args)})")
        return self.value(args[0], f"call {name}({', '.join(map(str, args))})")

    def horizontal(self, intrinsic: str, x: Value) -> str:
        """The scalar that all the lanes reduce to."""
        name = f"{x.element} @llvm.vector.reduce.{intrinsic}.{x.suffix}"
        flags, start, zero = ("reassoc ", f"{x.element}, ", f"{x.element} -0.0, ") if intrinsic == "fadd" else [""] * 3
        self.declarations.add(f"declare {name}({start}{x.type})")
        return self._emit(f"call {flags}{name}({zero}{x})")

    def shuffle(self, x: Value, lanes: Sequence[int], other: Value | None = None) -> Value:
        """The lanes of `other` are numbered after those of `x`."""
        order = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.value(x._replace(lanes=len(lanes)), f"shufflevector {x}, {other or x}, {order}")

    @staticmethod
    def constant(number: float, dtype: torch.dtype, lanes: int) -> Value:
        text = f"0x{struct.pack('>d', number).hex()}" if dtype.is_floating_point else int(number)
        return Value(f"splat ({TYPES[dtype]} {text})", TYPES[dtype], lanes)

    def value(self, model: Value, instruction: str) -> Value:
        return Value(self._emit(instruction), model.element, model.lanes)

    def _emit(self, instruction: str) -> str:
        self._lines.append(f"{(name := f'%t{len(self._lines)}')} = {instruction}")
        return name
