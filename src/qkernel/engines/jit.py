"""numba set-up, and SIMD types that hold one number from each of several rows.

numba does not vectorise loops over gathered addresses, so the engines' loops say it outright.
LLVM maps the types to whatever vector registers the processor has.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, models, overload, register_model

LANES = 4


def aligned(sizes: Sequence[int], lanes: int) -> list[np.ndarray]:
    """An empty array of (size, lanes) for each size, with no vector across two cache lines."""
    padded = np.empty(sum(sizes) * lanes + 8)
    skipped = -padded.ctypes.data % 64 // 8  # the numbers before the next 64-byte boundary
    vectors = padded[skipped : skipped - 8].reshape(-1, lanes)
    return [vectors[start:stop] for start, stop in pairwise([0, *accumulate(sizes)])]


class _DisposableCache(FunctionCache):
    """numba's cache on disk, whose faults cost a compilation and never a result."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # the disk is full, or the damaged index could not be replaced
            super().save_overload(signature, result)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and cache on disk wherever numba may write."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # neither the package nor the home folder is writable
        dispatcher._cache = _DisposableCache(function)  # what `cache=True` does with its own class
    return dispatcher


inlined: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(forceinline=True)


class _LanesType(numba.types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Lanes{width}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.DoubleType(), numba_type.width))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, item: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, item.as_pointer()), [arguments[1]])


def simd(width: int) -> tuple[Any, Any, Any]:
    """`load`, `store` and `splat` for vectors of `width` numbers."""
    lanes, vector_type = _LanesType(width), ir.VectorType(ir.DoubleType(), width)

    @intrinsic
    def load(typing_context: Any, array: Any, index: Any) -> Any:
        """`array[index]` of a C-contiguous (n, width) array, unchecked."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments, vector_type)
            return builder.load(address, align=8)

        return lanes(array, numba.intp), generate

    @intrinsic
    def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
        """`array[index] = value`, unchecked."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            address = _address(context, builder, signature, arguments, vector_type)
            builder.store(arguments[2], address, align=8)

        return numba.void(array, numba.intp, lanes), generate

    @intrinsic
    def splat(typing_context: Any, number: Any) -> Any:
        """The same number in every lane."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = ir.Constant(vector_type, ir.Undefined)
            for lane in range(width):
                vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
            return vector

        return lanes(numba.float64), generate

    return load, store, splat


load, store, splat = simd(LANES)


@intrinsic
def number_at(typing_context: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]` of a C-contiguous array, without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, ir.DoubleType()))

    return numba.float64(array, numba.intp), generate


def _define(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing_context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            # "contract" lets a product and a sum fuse into one instruction.
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return left(left, right), generate

    @overload(python_operator)
    def _(left: Any, right: Any) -> Any:
        if isinstance(left, _LanesType) and left == right:

            def implementation(left: Any, right: Any) -> Any:
                return apply(left, right)

            return implementation
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
