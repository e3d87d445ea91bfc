"""No attribute or input in the schemas of ONNX and ONNX Runtime is ignored.

Each one needs a witness: a case whose results an outside judge confirms, and which Tenon answers
otherwise, or refuses, once that attribute or input is taken away. Or it is refused by name. Or it
is listed below, with the reason why no result can depend on it.
"""

import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import onnx
import pytest
import tenon
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from tests.onnx.cases import known_failures, run, standard_cases
from tests.onnx.formula_cases import FORMULA_CASES
from tests.onnx.nodes import f32, floats, i32, levels, load, one_node, ours
from tests.onnx.peer_cases import PEER_CASES
from tests.onnx.tool_cases import TOOL_CASES

NOT_TAKEN = {
    "ImageDecoder",
    "RegexFullMatch",
    "StringConcat",
    "StringNormalizer",
    "StringSplit",
    "ai.onnx.preview.training.Gradient",
}

WITHOUT_EFFECT = {
    "consumed_inputs": "a hint for the allocator, before opset 6",
    "output_sequence": "whether Y may be left out, which the list of outputs shows",
    "Gemm.broadcast": "C is broadcast whenever it needs to be",
    "BatchNormalization.is_test": "it trains only if its statistics are asked for",
    "Dropout.is_test": "as in ONNX Runtime, Dropout trains only from opset 12",
    "Dropout.ratio": "likewise",
    "LinearAttention.chunk_size": "a hint for kernels",
    "SequenceEmpty.dtype": "a sequence takes the dtype of what is put into it",
    "TopK.sorted": "any order will do when it is 0",
    "com.microsoft.Attention.rotary_embedding_dim": "it goes with do_rotary, which is refused",
    "com.microsoft.LinearAttention.chunk_size": "a hint for kernels",
    "com.microsoft.QLinearSoftmax.x_zero_point": "a shift does not change a softmax",
    "accuracy_level": "only a permission, which narrow_test.py checks",
}

X, HEADS = floats(1, 2, 16), floats(1, 1, 2, 16)
GROUPED = [X, X, X, HEADS, HEADS, i32([3]), i32(4)], {"num_heads": 1, "kv_num_heads": 1}
PROJECTING = [X, floats(16, 48), floats(48)], {"num_heads": 2}
ROTARY = [X, [0], floats(4, 8), floats(4, 8)], {}
N_BITS = [X, levels(np.uint8, 2, 1, 8), floats(2, 1)], {"K": 16, "N": 2, "block_size": 16}
BYTES = levels(np.uint8, 1, 16, 8)
EXPERTS = [X, floats(2, 1), floats(1, 16, 16), None, floats(1, 16, 16)], {}
Q_EXPERTS = [X, floats(2, 1), BYTES, floats(1, 16), None, BYTES, floats(1, 16)], {}
Q_PROJECTING = (
    [levels(np.uint8, 1, 2, 4), levels(np.uint8, 4, 6), floats(6), f32(1), f32(1)],
    {"num_heads": 2},
)
CODES = [X, levels(np.uint8, 8), floats(1)], {"K": 16, "N": 1, "block_size": 16, "quant_type": 1}
NGRAMS = {
    "max_gram_length": 1,
    "min_gram_length": 1,
    "max_skip_count": 0,
    "mode": "TF",
    "ngram_counts": [0],
    "ngram_indexes": [0],
}

# For each operator: a node that lacks them, and the attributes and inputs that are refused.
REFUSED = {
    "Constant": (([], {}), {"value_string": "a", "value_strings": ["a"]}),
    "TfIdfVectorizer": (([i32([1])], NGRAMS), {"pool_strings": ["a"]}),
    "Scan": (([None, X], {"opset": 8}), {"sequence_lens": [2]}),
    "Tile": (([X, f32(2)], {"opset": 1}), {"axis": f32(0)}),
    "com.microsoft.Attention": (PROJECTING, {"do_rotary": 1, "past_present_share_buffer": 1, "past_sequence_length": i32(0)}),
    "com.microsoft.CausalConvWithState": (([X, floats(2, 1, 3)], {}), {"ndim": 2, "state_update_capacity": 1, "state_window": 1, "state_length": 1, "state_channels_last": 1, "input_channel_offset": 1, "input_channels": 1}),
    "com.microsoft.EmbedLayerNormalization": (([i32([[0]])], {}), {"mask_index_type": 2}),
    "com.microsoft.GatedAdd": (([X, X, X], {}), {"gate_weight": X}),
    "com.microsoft.GroupQueryAttention": (GROUPED, {"qk_output": 1, "kv_cache_bit_width": 8, "k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "k_scale": f32(1), "v_scale": f32(1), "query_seqlens": i32([2])}),
    "com.microsoft.LinearAttention": (([X, X, X], {}), {"state_window": 1}),
    "com.microsoft.MRotaryEmbedding": (ROTARY, {"is_packed_batching": 1}),
    "com.microsoft.MatMulBnb4": (CODES, {"training_mode": 1, "transB": 0}),
    "com.microsoft.MatMulNBits": (N_BITS, {"weight_prepacked": 1, "g_idx": i32([0] * 16)}),
    "com.microsoft.MoE": (EXPERTS, {"use_sparse_mixer": 1, "swiglu_limit_after_activation": 1, "fc3_experts_weights": X, "fc3_experts_bias": X}),
    "com.microsoft.MultiHeadAttention": (([X, X, X], {"num_heads": 2}), {"past_sequence_length": i32(0), "cache_indirection": i32([[[0]]])}),
    "com.microsoft.QAttention": (Q_PROJECTING, {"do_rotary": 1, "past_present_share_buffer": 1}),
    "com.microsoft.QMoE": (Q_EXPERTS, {
        "use_sparse_mixer": 1, "swiglu_limit_after_activation": 1, "weights_prepacked": 1, "quant_type": "fp4",
        **{f"fc{i}_expert_weight_bits": 8 for i in (1, 2, 3)},
        **{f"fc3_{name}": X for name in ("experts_weights", "experts_bias", "scales", "zero_points")},
        **{f"fc{i}_{name}_scale": X for i in (1, 2) for name in ("global", "act", "act_block")},
    }),
    "com.microsoft.RotaryEmbedding": (ROTARY, {"is_packed_batching": 1, "scale": 2.0}),
}  # fmt: skip


def qualified(domain, name):
    return f"{domain}.{name}" if domain else name


def bare_model(op, opset, attributes=(), inputs=0):
    """It only has to reach the check of its operator's name, attributes and number of inputs."""
    model, _ = one_node(
        op, [X] * inputs, opset=opset, **{f"attribute_{name}": 1 for name in attributes}
    )
    model.graph.input.append(helper.make_tensor_value_info("of_any_rank", 1, None))
    return model


def is_taken(op):
    try:
        load(bare_model(op, 22))
    except tenon.ModelError as error:
        return "unsupported operator" not in str(error)
    return True


def schemas_by_operator():
    found = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain != "ai.onnx.ml":
            found[qualified(schema.domain, schema.name)].append(schema)
    for schema in get_all_operator_schema():
        op = qualified(schema.domain, schema.name)
        is_its_own = schema.domain == "com.microsoft" or op == "SimplifiedLayerNormalization"
        if is_its_own and is_taken(op):
            found[op].append(schema)
    return {op: sorted(each, key=lambda s: s.since_version) for op, each in found.items()}


SCHEMAS = schemas_by_operator()
TAKEN = sorted(SCHEMAS.keys() - NOT_TAKEN)


@cache
def confirmed_cases():
    """For each operator: models that use it, each with inputs. Other tests check their results."""
    failures = known_failures()
    cases = [
        (case.model, case.data_sets[0][0])
        for name, case in standard_cases().items()
        if name not in failures
    ]
    for op, inputs, options, *_ in (*PEER_CASES, *TOOL_CASES, *FORMULA_CASES):
        model, feed = one_node(op, inputs, **options)
        cases.append((model, list(feed.values())))
    by_operator = defaultdict(list)
    for model, inputs in sorted(cases, key=lambda case: len(case[0].graph.node)):
        for op in {qualified(node.domain, node.op_type) for node in model.graph.node}:
            by_operator[op].append((model, inputs))
    return by_operator


def outcome(model, inputs):
    def contents(y):
        if y is None or isinstance(y, list):
            return y and [contents(each) for each in y]
        return str(y.dtype), y.shape, np.asarray(y).tobytes()

    try:
        return contents(run(load(model, backend="reference", seed=0, timeout=1).session(), inputs))
    except tenon.Error:
        return None


def variants(model, op, name):
    """The model without that attribute or input, and with an integer attribute one greater."""
    for position, node in enumerate(model.graph.node):
        if qualified(node.domain, node.op_type) != op:
            continue
        version = next(each.version for each in model.opset_import if each.domain == node.domain)
        schema = [each for each in SCHEMAS[op] if each.since_version <= version][-1]
        for i, attribute in enumerate(node.attribute):
            if attribute.name != name:
                continue
            for change in ("remove", "raise"):
                changed = onnx.ModelProto.FromString(model.SerializeToString())
                attributes = changed.graph.node[position].attribute
                if change == "remove":
                    del attributes[i]
                elif attribute.type == attribute.INTS:
                    attributes[i].ints[0] += 1
                elif attribute.type == attribute.INT:
                    attributes[i].i += 1
                yield changed
        for i, (formal, given) in enumerate(zip(schema.inputs, node.input, strict=False)):
            if formal.name == name and given:
                changed = onnx.ModelProto.FromString(model.SerializeToString())
                changed.graph.node[position].input[i] = ""
                yield changed


def has_witness(op, name):
    return any(
        outcome(changed, inputs) != outcome(model, inputs)
        for model, inputs in confirmed_cases()[op]
        for changed in variants(model, op, name)
    )


def test_every_operator_of_the_standard_is_taken_but_those_listed():
    assert {op for op in SCHEMAS if not is_taken(op)} == NOT_TAKEN


@pytest.mark.parametrize("op", TAKEN)
def test_each_attribute_and_optional_input_is_honoured_or_refused(op):
    names = {name for schema in SCHEMAS[op] for name in schema.attributes}
    # A required input is renamed now and then, so only its newest name is looked for.
    names |= {formal.name for formal in SCHEMAS[op][-1].inputs}
    names |= {
        formal.name
        for schema in SCHEMAS[op]
        for formal in schema.inputs
        if formal.option.name == "Optional"
    }
    names -= REFUSED[op][1].keys() if op in REFUSED else set()
    names = {name for name in names if not {name, f"{op}.{name}"} & WITHOUT_EFFECT.keys()}
    assert [name for name in sorted(names) if not has_witness(op, name)] == []


@pytest.mark.parametrize(("op", "name"), [(op, name) for op in REFUSED for name in REFUSED[op][1]])
def test_what_is_not_supported_is_refused_by_name(op, name):
    (inputs, options), value = REFUSED[op][0], REFUSED[op][1][name]
    positions = [
        i for schema in SCHEMAS[op] for i, formal in enumerate(schema.inputs) if formal.name == name
    ]
    if positions:
        inputs = [*inputs, *[None] * (positions[0] + 1 - len(inputs))]
        inputs[positions[0]] = value
    else:
        options = options | {name: value}
    with pytest.raises(tenon.ModelError, match=name):
        ours(*one_node(op, inputs, **options))


@pytest.mark.parametrize("op", TAKEN)
def test_an_attribute_gets_a_warning_just_if_its_opsets_schema_lacks_it(op):
    names = {name for schema in SCHEMAS[op] for name in schema.attributes} | {"unheard_of"}
    for schema in SCHEMAS[op]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            load(bare_model(op, schema.since_version, names))
        warned = {str(each.message).split('"')[1] for each in caught}
        assert warned == names - schema.attributes.keys()


@pytest.mark.parametrize("op", [op for op in TAKEN if SCHEMAS[op][-1].max_input < 100])
def test_an_input_beyond_those_of_the_schema_is_refused(op):
    most = max(schema.max_input for schema in SCHEMAS[op])
    with pytest.raises(tenon.ModelError, match=f'at most {most} inputs.*"x{most}"'):
        load(one_node(op, [X] * (most + 1))[0])
