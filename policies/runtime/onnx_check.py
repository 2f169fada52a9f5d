"""What an ONNX actor may hold: standard operators, no loop, and all of its own weights.

The file is walked by the field numbers of onnx.proto, since the onnx package is slow to import.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

_PARTS = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
    "tensor": {},
}
_REFUSED = {
    ("model", 25): "functions of its own",
    ("tensor", 13): "weights in another file",
    **dict.fromkeys([("graph", 15), ("attribute", 22), ("attribute", 23)], "sparse weights"),
}
_OPERATOR, _DOMAIN = ("node", 4), ("node", 7)
_LOOPS = (b"Loop", b"Scan", b"SequenceMap")


def unsafe_part(actor: bytes) -> str | None:
    for place, value in _fields("model", actor):
        if place in _REFUSED:
            return _REFUSED[place]
        if place == _OPERATOR and value in _LOOPS:
            return "a loop"
        if place == _DOMAIN and value not in (b"", b"ai.onnx"):
            return "an operator that is not standard"
    return None


def _fields(kind: str, data: bytes) -> Iterator[tuple[tuple[str, int], Any]]:
    fields: Any = UnknownFieldSet(Empty.FromString(data))
    for field in fields:
        yield (kind, field.field_number), field.data
        if part := _PARTS[kind].get(field.field_number):
            yield from _fields(part, field.data)
