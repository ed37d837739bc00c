"""A mypy plugin that replaces the overloads of NumPy's array operators and ufuncs with one or two signatures each.

NumPy declares up to 79 overloads for each, one per combination of dtypes and dimension counts. A bare `np.ndarray`
annotation specifies neither, so mypy tries every overload and infers the operands again for each one. The time is
exponential in the nesting depth of an expression: one line can take 20 seconds. The signatures below still check
operand types, operand counts and keywords, but infer no dtype or shape. NumPy's other functions are not changed.
"""

import re
from collections.abc import Callable
from functools import partial

from mypy.fastparse import parse
from mypy.plugin import ClassDefContext, Plugin

ARITHMETIC_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
ARRAY_OPERATORS = ["lt", "le", "gt", "ge", *(side + name for name in ARITHMETIC_OPERATORS for side in ("", "r", "i"))]
ARRAY_STUB = """
@overload
def __getitem__(self, key: int | tuple[int, ...], /) -> Any: ...
@overload
def __getitem__(self, key: _ToIndices, /) -> ndarray: ...
def __setitem__(self, key: _ToIndices, value: object, /) -> None: ...
def __matmul__(self, other: ArrayLike, /) -> Any: ...
def __rmatmul__(self, other: ArrayLike, /) -> Any: ...
""" + "\n".join(f"def __{name}__(self, other: ArrayLike, /) -> ndarray: ..." for name in ARRAY_OPERATORS)

UFUNC_OPTIONS = "/, out: np.ndarray | None = None, *, dtype: npt.DTypeLike | None = None"
UNARY_UFUNC_STUB = f"""
@overload
def __call__(self, x: np.ndarray, {UFUNC_OPTIONS}, **kwargs: Unpack[_Kwargs11]) -> np.ndarray: ...
@overload
def __call__(self, x: npt.ArrayLike, {UFUNC_OPTIONS}, **kwargs: Unpack[_Kwargs11]) -> Any: ...
"""
BINARY_UFUNC_STUB = f"""
@overload
def __call__(self, x: np.ndarray, y: npt.ArrayLike, {UFUNC_OPTIONS}, **kwargs: Unpack[_Kwargs21]) -> np.ndarray: ...
@overload
def __call__(self, x: npt.ArrayLike, y: npt.ArrayLike, {UFUNC_OPTIONS}, **kwargs: Unpack[_Kwargs21]) -> Any: ...
"""
GENERALISED_UFUNC_STUB = f"""
def __call__(self, x: npt.ArrayLike, y: npt.ArrayLike, {UFUNC_OPTIONS}, **kwargs: Unpack[_Kwargs21G]) -> Any: ...
"""
STUBS_BY_CLASS_PATTERN = {
    r"numpy\.ndarray": ARRAY_STUB,
    r"numpy\._core\.umath\._ufunc_11_\w+": UNARY_UFUNC_STUB,
    r"numpy\._core\.umath\._ufunc_21_\w+": BINARY_UFUNC_STUB,
    r"numpy\._core\.umath\._gufunc_21_\w+": GENERALISED_UFUNC_STUB,
}


class NumpyOverloadPlugin(Plugin):
    def get_customize_class_mro_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        """Return the hook for the class `fullname`, if any. It runs before mypy analyses the body of the class."""
        for pattern, stub in STUBS_BY_CLASS_PATTERN.items():
            if re.fullmatch(pattern, fullname):
                return partial(replace_methods, stub)
        return None


def replace_methods(stub: str, context: ClassDefContext) -> None:
    """Replace each method of the class with the definition of the same name in the source text `stub`."""
    module = parse(stub, "replacement.pyi", None, context.api.msg.errors, context.api.options)
    replacements = {definition.name: definition for definition in module.defs}
    body = context.cls.defs.body
    body[:] = [replacements.get(getattr(statement, "name", None), statement) for statement in body]


def plugin(version: str) -> type[Plugin]:
    return NumpyOverloadPlugin
