"""The data in Python's `repr` and `str`, as pandas and `logging` write them. Nothing runs."""

import ast
import re
from typing import Any

# Python's parser takes many times the size of its input in memory.
_LONGEST = 2**18
_QUOTED = r'''"""(?:(?!""")[^\\]|\\.)*+(?:""")?|'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?'''
# What Python would not parse: an enum, any other object, and items with no comma between them,
# as in NumPy's arrays and pydantic's `str`.
_PIECE = re.compile(
    rf"""(?: (?P<plain>{_QUOTED}|[\])}}]|\w++)
           | <[\w.]{{1,99}}:[ ](?P<enum>'[^'\\]{{0,99}}'|\d{{1,9}})>
           | <\w[^<>]{{0,200}}> )
         (?P<gap>\s++(?=['"{{]|\w{{1,99}}[=(]))?""",
    re.DOTALL | re.VERBOSE,
)
_CLASS = r"[A-Z]\w{0,99}\(\s{0,9}\w{1,99}="
_COLLECTION = re.compile(rf"""\{{'|\[(?:\{{'|['"\[(]|{_CLASS})""")
_OBJECT = re.compile(_CLASS)
_FIELDS = re.compile(r"\w{1,99}=(?:['\"\[<]|None )")


def is_collection(written: str) -> bool:
    return _COLLECTION.match(written) is not None


def from_repr(written: str) -> Any:
    """An object becomes a dict of its fields. Any other text is returned as it is.

    >>> from_repr("role=<Role.USER: 'user'> blocks=[Text(text='Hi')] name=None")
    {'role': 'user', 'blocks': [{'text': 'Hi'}], 'name': None}
    """
    is_bare = _FIELDS.match(written)
    if len(written) >= _LONGEST or not (
        is_bare or is_collection(written) or _OBJECT.match(written)
    ):
        return written
    source = _PIECE.sub(_as_python, written.rstrip())
    try:
        return _data(ast.parse(f"_({source})" if is_bare else source, mode="eval").body)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return written


def _as_python(piece: re.Match[str]) -> str:
    return (piece["plain"] or piece["enum"] or "None") + "," * bool(piece["gap"])


def _data(node: ast.expr | None) -> Any:
    match node:
        case ast.List(each):
            return [*map(_data, each)]
        case ast.Tuple(each):
            return (*map(_data, each),)
        case ast.Dict(keys, each):
            return dict(zip(map(_data, keys), map(_data, each), strict=True))
        case ast.Call(args=[only]):  # As in array([...], dtype=object).
            return _data(only)
        case ast.Call(maker, [], keywords):
            name = getattr(maker, "id", "")
            # LangChain's messages have no role but their class.
            kind = {"type": name} if name.endswith(("Message", "MessageChunk")) else {}
            return kind | {str(each.arg): _data(each.value) for each in keywords}
        case ast.Call() | ast.Name("nan" | "inf") | None:
            return None
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.Constant():  # Bytes, such as a signature.
            return None
    return ast.literal_eval(node)
