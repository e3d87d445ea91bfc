"""How a file is read: repeated fields, warnings, and loops as exporters write them."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import tenon
from onnx import helper, numpy_helper, parser

from tests.onnx.nodes import f32, floats, load, one_node, ours, theirs


def field(number, *messages):
    """One occurrence of a field for each message. The number is below 16, and each message short."""
    encoded = b""
    for message in messages:
        contents = message if isinstance(message, bytes) else message.SerializeToString()
        length = len(contents)
        prefix = [length] if length < 128 else [length % 128 + 128, length // 128]
        encoded += bytes([number << 3 | 2, *prefix]) + contents
    return encoded


def split_graphs():
    """Parts of a graph from x to y, as bytes in which some field that is not a list repeats."""
    x = field(11, helper.make_tensor_value_info("x", 1, [2, 2]))
    y = field(12, helper.make_empty_tensor_value_info("y"))

    def node(op, inputs, output, attribute=None):
        plain = helper.make_node(op, inputs, [output]).SerializeToString()
        return field(1, plain + (field(5, attribute) if attribute else b""))

    def attribute(name, *values):
        return b"".join(helper.make_attribute(name, value).SerializeToString() for value in values)

    yield "the graph", [x + node("Neg", ["x"], "t"), node("Exp", ["t"], "y") + y]
    yield "an integer", [x + node("Softmax", ["x"], "y", attribute("axis", 1, 0)) + y]
    yield "a float", [x + node("Elu", ["x"], "y", attribute("alpha", 2.0, 3.0)) + y]
    halves = [
        onnx.TensorProto(dims=[2], data_type=1, float_data=[1, 2]),
        onnx.TensorProto(dims=[2], float_data=[3, 4]),
    ]
    constant = node("Constant", [], "c", attribute("value", *halves))
    yield "a tensor", [x + constant + node("Add", ["x", "c"], "y") + y]
    weights = numpy_helper.from_array(f32([1, 2]), "w").SerializeToString() + field(
        9, f32([5, 6]).tobytes()
    )
    yield "raw data", [x + field(5, weights) + node("Add", ["x", "w"], "y") + y]
    in_two = field(1, b"x") + field(2, *[helper.make_tensor_type_proto(1, [2])] * 2)
    yield "a type", [field(11, in_two) + node("Neg", ["x"], "y") + y]
    body = (
        parser.parse_graph("b (float[2] row) => (out) { t = Neg(row) }"),
        onnx.GraphProto(node=[helper.make_node("Exp", ["t"], ["out"])]),
    )
    scan = helper.make_node("Scan", ["x"], ["y"], num_scan_inputs=1).SerializeToString()
    yield "a subgraph", [x + field(1, scan + field(5, attribute("body", *body))) + y]


@pytest.mark.parametrize(
    "graphs", [pytest.param(graphs, id=name) for name, graphs in split_graphs()]
)
def test_a_repeated_field_is_read_as_protobuf_reads_it(graphs):
    header = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", 21)])
    contents = header.SerializeToString() + field(7, *graphs)
    feed = {"x": f32([[-1, 2], [0.5, -3]])}
    result = tenon.load_from_memory(contents).session().run(feed)["y"]
    np.testing.assert_allclose(result, theirs(onnx.ModelProto.FromString(contents), feed)[0], 1e-6)


def test_an_unknown_attribute_is_reported_once_at_the_line_that_loads():
    model = parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[2] x) => (y) { a = Relu <slope = 2> (x)  b = Relu <slope = 2> (a)  y = local.F <gain = 1> (b) }
        <domain: "local", opset_import: ["": 13]> F (x) => (y) { y = ReduceMax <axes = [0], deep = 1> (x) }""")
    with pytest.warns(UserWarning) as caught:
        assert ours(model, {"x": f32([-1, 3])})[0] == 3
    assert [str(each.message).splitlines()[0] for each in caught] == [
        'ReduceMax of opset 13 has no attribute "deep", at node "y"',
        'Relu of opset 21 has no attribute "slope", at node "a" and 1 more',
        'the function local.F has no attribute "gain", at node "y"',
    ]
    assert {Path(each.filename).name for each in caught} == {"nodes.py"}


def test_the_command_line_prints_the_warning_and_goes_on(tmp_path):
    onnx.save(one_node("Relu", [floats(2)], slope=2)[0], tmp_path / "model.onnx")
    command = [Path(tenon.__file__).parent / "bin/tenon", "check", tmp_path / "model.onnx"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True)
    assert printed.stderr.startswith('warning: Relu of opset 22 has no attribute "slope"')


@pytest.mark.parametrize("condition", ["yes", '""'])
@pytest.mark.parametrize("count", [2, 100, 2**63 - 1])
def test_a_loop_stops_when_its_body_says_so(condition, count):
    model = parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        g (int64 x) => (last, all) <int64 count = {{{count}}}, int64 two = {{2}}, bool yes = {{1}}> {{
            last, all = Loop(count, {condition}, x) <body = b (int64 i, bool c, int64 v) => (bool more, int64 w, int64 seen) {{
                w = Div(v, two)  more = Greater(w, two)  seen = Identity(v) }}> }}""")
    feed = {"x": np.array(40)}
    np.testing.assert_equal(ours(model, feed), theirs(model, feed))


@pytest.mark.parametrize("shape", ["", "[1]"])
def test_a_loops_counter_and_condition_have_the_rank_that_its_body_declares(shape):
    model = parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        g (int64 n) => (counters, conditions) <bool{shape} yes = {{1}}> {{
            counters, conditions = Loop(n, yes) <body = b (int64{shape} i, bool{shape} c) => (more, j, d) {{
                more = Identity(c)  j = Identity(i)  d = Identity(c) }}> }}""")
    feed = {"n": np.array(3)}
    for result, expected in zip(ours(model, feed), theirs(model, feed), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("goes_on", ["Identity(c)", "Less(i, one)"])
def test_a_carried_value_may_take_its_rank_in_the_first_turn(goes_on):
    model = parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        g (int64 n, float[3, 2] x) => (sum, sums) <bool yes = {{1}}, float zero = {{0}}, int64 one = {{1}}> {{
            sum, sums = Loop(n, yes, zero) <body = b (int64 i, bool c, v) => (more, w, seen) {{
                row = Gather(x, i)  w = Add(v, row)  seen = Neg(w)  more = {goes_on} }}> }}""")
    x = floats(3, 2)
    for count in (1, 2, 3):
        sums = x[: count if goes_on == "Identity(c)" else min(count, 2)].cumsum(0)
        np.testing.assert_equal(ours(model, {"n": np.array(count), "x": x}), [sums[-1], -sums])
    with pytest.raises(tenon.Error, match="must take a turn"):
        ours(model, {"n": np.array(0), "x": x})


def test_an_opset_that_is_newer_than_the_onnx_packages_is_refused():
    newest = onnx.defs.onnx_opset_version()
    assert load(one_node("Relu", [floats(2)], opset=newest)[0]).outputs
    with pytest.raises(tenon.ModelError, match=f"newest that Tenon knows is {newest}"):
        load(one_node("Relu", [floats(2)], opset=newest + 1)[0])
