"""The parts of an ONNX model that are refused, wherever they lie in it."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from barstep.policies.runtime.onnx_check import unsafe_part

VALUES = numpy_helper.from_array(np.ones(1, np.float32), "w")
SPARSE = helper.make_sparse_tensor(VALUES, numpy_helper.from_array(np.zeros(1, np.int64)), [4])
OUTSIDE = TensorProto(name="w", external_data=[{"key": "location", "value": "weights.bin"}])


def graph(operator="Identity", sparse=(), **attributes):
    node = helper.make_node(operator, [], ["action"], **attributes)
    return helper.make_graph([node], "actor", [], [], sparse_initializer=sparse)


def model(body, functions=()):
    return helper.make_model(body, functions=functions).SerializeToString()


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    "body, expected",
    [
        pytest.param(graph(value=VALUES, domain="ai.onnx"), None, id="plain"),
        pytest.param(graph("Scan"), "a loop", id="scan"),
        pytest.param(graph(sparse=[SPARSE]), "sparse weights", id="sparse-initializer"),
        pytest.param(graph(value=SPARSE), "sparse weights", id="sparse-attribute"),
        pytest.param(graph(value=[SPARSE]), "sparse weights", id="sparse-list"),
        pytest.param(graph(value=[VALUES, OUTSIDE]), "weights in another file", id="outside-list"),
    ],
)
def test_a_part_is_found_at_any_depth(body, expected, is_nested):
    if is_nested:
        body = graph("If", branches=[graph(), graph("If", then_branch=body)])
    assert unsafe_part(model(body)) == expected


def test_a_function_is_refused():
    function = helper.make_function("mine", "f", [], [], [], [])
    assert unsafe_part(model(graph(), [function])) == "functions of its own"


def test_onnx_still_works_if_it_is_imported_after_a_check():
    script = (
        "from barstep.policies.runtime.onnx_check import unsafe_part; unsafe_part(b'');"
        "import onnx; from onnx import helper;"
        "model = helper.make_model(helper.make_graph([], 'g', [], []));"
        "onnx.checker.check_model(model); assert isinstance(model.graph, onnx.GraphProto)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
