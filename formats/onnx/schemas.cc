#include "formats/onnx/schemas.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>
#include <string>

namespace tenon::formats::onnx {
namespace {

constexpr size_t kAny = SIZE_MAX;

// clang-format off
constexpr Schema kSchemas[] = {
  {"Abs", 1, "consumed_inputs<6"},
  {"Acos", 1, ""},
  {"Acosh", 1, ""},
  {"Add", 2, "axis<7 broadcast<7 consumed_inputs<6"},
  {"AffineGrid", 2, "align_corners"},
  {"And", 2, "axis<7 broadcast<7"},
  {"ArgMax", 1, "axis keepdims select_last_index>=12"},
  {"ArgMin", 1, "axis keepdims select_last_index>=12"},
  {"Asin", 1, ""},
  {"Asinh", 1, ""},
  {"Atan", 1, ""},
  {"Atanh", 1, ""},
  {"Attention", 7,
   "is_causal kv_num_heads left_window_size>=25 q_num_heads qk_matmul_output_mode "
   "right_window_size>=25 scale softcap softmax_precision"},
  {"AveragePool", 1,
   "auto_pad ceil_mode>=10 count_include_pad>=7 dilations>=19 kernel_shape pads strides"},
  {"BatchNormalization", 5,
   "consumed_inputs<6 epsilon is_test<7 momentum spatial<9 training_mode>=14"},
  {"Bernoulli", 1, "dtype seed"},
  {"BitCast", 1, "to"},
  {"BitShift", 2, "direction"},
  {"BitwiseAnd", 2, ""},
  {"BitwiseNot", 1, ""},
  {"BitwiseOr", 2, ""},
  {"BitwiseXor", 2, ""},
  {"BlackmanWindow", 1, "output_datatype periodic"},
  {"Cast", 1, "round_mode>=24 saturate>=19 to"},
  {"CastLike", 2, "round_mode>=24 saturate>=19"},
  {"CausalConvWithState", 4, "activation dilation>=29"},
  {"Ceil", 1, "consumed_inputs<6"},
  {"Celu", 1, "alpha"},
  {"CenterCropPad", 2, "axes"},
  {"Clip", 3, "consumed_inputs<6 max<11 min<11"},
  {"Col2Im", 3, "dilations pads strides"},
  {"Compress", 2, "axis"},
  {"Concat", kAny, "axis"},
  {"ConcatFromSequence", 1, "axis new_axis"},
  {"Constant", 0,
   "sparse_value>=11 value value_float>=12 value_floats>=12 value_int>=12 value_ints>=12 "
   "value_string>=12 value_strings>=12"},
  {"ConstantOfShape", 1, "value"},
  {"Conv", 3, "auto_pad dilations group kernel_shape pads strides"},
  {"ConvInteger", 4, "auto_pad dilations group kernel_shape pads strides"},
  {"ConvTranspose", 3,
   "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
  {"Cos", 1, ""},
  {"Cosh", 1, ""},
  {"CumProd", 2, "exclusive reverse"},
  {"CumSum", 2, "exclusive reverse"},
  {"DFT", 3, "axis<20 inverse onesided"},
  {"DeformConv", 5, "dilations group kernel_shape offset_group pads strides"},
  {"DepthToSpace", 1, "blocksize mode>=11"},
  {"DequantizeLinear", 3, "axis>=13 block_size>=21 output_dtype>=23"},
  {"DequantizePacked", 1, "format output_dtype shape"},
  {"Det", 1, ""},
  {"Div", 2, "axis<7 broadcast<7 consumed_inputs<6"},
  {"Dropout", 3, "consumed_inputs<6 is_test<7 ratio<12 seed>=12"},
  {"DynamicQuantizeLinear", 1, ""},
  {"Einsum", kAny, "equation"},
  {"Elu", 1, "alpha consumed_inputs<6"},
  {"Equal", 2, "axis<7 broadcast<7"},
  {"Erf", 1, ""},
  {"Exp", 1, "consumed_inputs<6"},
  {"Expand", 2, ""},
  {"Expm1", 1, ""},
  {"EyeLike", 1, "dtype k"},
  {"Flatten", 1, "axis"},
  {"Floor", 1, "consumed_inputs<6"},
  {"GRU", 6,
   "activation_alpha activation_beta activations clip direction hidden_size layout>=14 "
   "linear_before_reset>=3 output_sequence<7"},
  {"Gather", 2, "axis"},
  {"GatherElements", 2, "axis"},
  {"GatherND", 2, "batch_dims>=12"},
  {"GeGLU", 2, "approximate"},
  {"Gelu", 1, "approximate"},
  {"Gemm", 3, "alpha beta broadcast<7 transA transB"},
  {"GlobalAveragePool", 1, ""},
  {"GlobalLpPool", 1, "p"},
  {"GlobalMaxPool", 1, ""},
  {"Greater", 2, "axis<7 broadcast<7"},
  {"GreaterOrEqual", 2, ""},
  {"GridSample", 2, "align_corners mode padding_mode"},
  {"GroupNormalization", 3, "epsilon num_groups stash_type>=21"},
  {"GroupedMatMul", 4, "transB"},
  {"HammingWindow", 1, "alpha>=29 beta>=29 output_datatype periodic"},
  {"HannWindow", 1, "output_datatype periodic"},
  {"HardSigmoid", 1, "alpha beta consumed_inputs<6"},
  {"HardSwish", 1, ""},
  {"Hardmax", 1, "axis"},
  {"Identity", 1, ""},
  {"If", 1, "else_branch then_branch"},
  {"InstanceNormalization", 3, "consumed_inputs<6 epsilon"},
  {"IsInf", 1, "detect_negative detect_positive"},
  {"IsNaN", 1, ""},
  {"LRN", 1, "alpha beta bias size"},
  {"LSTM", 8,
   "activation_alpha activation_beta activations clip direction hidden_size input_forget "
   "layout>=14 output_sequence<7"},
  {"LayerNormalization", 3, "axis epsilon stash_type"},
  {"LeakyRelu", 1, "alpha consumed_inputs<6"},
  {"Less", 2, "axis<7 broadcast<7"},
  {"LessOrEqual", 2, ""},
  {"LinearAttention", 6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads>=29"},
  {"Log", 1, "consumed_inputs<6"},
  {"Log1p", 1, ""},
  {"LogCumSumExp", 1, "axis"},
  {"LogSoftmax", 1, "axis"},
  {"Loop", kAny, "body"},
  {"LpNormalization", 1, "axis p"},
  {"LpPool", 1, "auto_pad ceil_mode>=18 dilations>=18 kernel_shape p pads strides"},
  {"MatMul", 2, ""},
  {"MatMulInteger", 4, ""},
  {"Max", kAny, "consumed_inputs<6"},
  {"MaxPool", 1, "auto_pad ceil_mode>=10 dilations>=10 kernel_shape pads storage_order>=8 strides"},
  {"MaxRoiPool", 2, "pooled_shape spatial_scale"},
  {"MaxUnpool", 3, "kernel_shape pads strides"},
  {"Mean", kAny, "consumed_inputs<6"},
  {"MeanVarianceNormalization", 1, "axes epsilon>=29"},
  {"MelWeightMatrix", 5, "output_datatype"},
  {"Min", kAny, "consumed_inputs<6"},
  {"Mish", 1, ""},
  {"Mod", 2, "fmod"},
  {"Mul", 2, "axis<7 broadcast<7 consumed_inputs<6"},
  {"Multinomial", 1, "dtype sample_size seed"},
  {"Neg", 1, "consumed_inputs<6"},
  {"NegativeLogLikelihoodLoss", 3, "ignore_index reduction"},
  {"NonMaxSuppression", 5, "center_point_box"},
  {"NonZero", 1, ""},
  {"Not", 1, ""},
  {"OneHot", 3, "axis"},
  {"Optional", 1, "type"},
  {"OptionalGetElement", 1, ""},
  {"OptionalHasElement", 1, ""},
  {"Or", 2, "axis<7 broadcast<7"},
  {"PRelu", 2, "consumed_inputs<6"},
  {"Pack", 1, "axis bits group_size output_type radix"},
  {"Pad", 4, "mode paddings<2 pads>=2<11 value<11"},
  {"Pow", 2, "axis<7 broadcast<7"},
  {"QLinearConv", 9, "auto_pad dilations group kernel_shape pads strides"},
  {"QLinearMatMul", 8, ""},
  {"QuantizeLinear", 3, "axis>=13 block_size>=21 output_dtype>=21 precision>=23 saturate>=19"},
  {"RMSNormalization", 2, "axis epsilon stash_type"},
  {"RNN", 6,
   "activation_alpha activation_beta activations clip direction hidden_size layout>=14 "
   "output_sequence<7"},
  {"RandomNormal", 0, "dtype mean scale seed shape"},
  {"RandomNormalLike", 1, "dtype mean scale seed"},
  {"RandomUniform", 0, "dtype high low seed shape"},
  {"RandomUniformLike", 1, "dtype high low seed"},
  {"Range", 3, "stash_type>=27"},
  {"Reciprocal", 1, "consumed_inputs<6"},
  {"ReduceL1", 2, "axes<18 keepdims noop_with_empty_axes>=18"},
  {"ReduceL2", 2, "axes<18 keepdims noop_with_empty_axes>=18"},
  {"ReduceLogSum", 2, "axes<18 keepdims noop_with_empty_axes>=18"},
  {"ReduceLogSumExp", 2, "axes<18 keepdims noop_with_empty_axes>=18"},
  {"ReduceMax", 2, "axes<18 keepdims noop_with_empty_axes>=18"},
  {"ReduceMean", 2, "axes<18 keepdims noop_with_empty_axes>=18"},
  {"ReduceMin", 2, "axes<18 keepdims noop_with_empty_axes>=18"},
  {"ReduceProd", 2, "axes<18 keepdims noop_with_empty_axes>=18"},
  {"ReduceSum", 2, "axes<13 keepdims noop_with_empty_axes>=13"},
  {"ReduceSumSquare", 2, "axes<18 keepdims noop_with_empty_axes>=18"},
  {"Relu", 1, "consumed_inputs<6"},
  {"Reshape", 2, "allowzero>=14 consumed_inputs<5 shape<5"},
  {"Resize", 4,
   "antialias>=18 axes>=18 coordinate_transformation_mode>=11 cubic_coeff_a>=11 "
   "exclude_outside>=11 extrapolation_value>=11 keep_aspect_ratio_policy>=18 mode "
   "nearest_mode>=11"},
  {"ReverseSequence", 2, "batch_axis time_axis"},
  {"RoiAlign", 3,
   "coordinate_transformation_mode>=16 mode output_height output_width sampling_ratio "
   "spatial_scale"},
  {"RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim"},
  {"Round", 1, ""},
  {"STFT", 4, "onesided"},
  {"Scan", kAny,
   "body directions<9 num_scan_inputs scan_input_axes>=9 scan_input_directions>=9 "
   "scan_output_axes>=9 scan_output_directions>=9"},
  {"Scatter", 3, "axis"},
  {"ScatterElements", 3, "axis reduction>=16"},
  {"ScatterND", 3, "reduction>=16"},
  {"Selu", 1, "alpha consumed_inputs<6 gamma"},
  {"SequenceAt", 2, ""},
  {"SequenceConstruct", kAny, ""},
  {"SequenceEmpty", 0, "dtype"},
  {"SequenceErase", 2, ""},
  {"SequenceInsert", 3, ""},
  {"SequenceLength", 1, ""},
  {"SequenceMap", kAny, "body"},
  {"Shape", 1, "end>=15 start>=15"},
  {"Shrink", 1, "bias lambd"},
  {"Sigmoid", 1, "consumed_inputs<6"},
  {"Sign", 1, ""},
  {"SimplifiedLayerNormalization", 2, "axis epsilon stash_type"},
  {"Sin", 1, ""},
  {"Sinh", 1, ""},
  {"Size", 1, ""},
  {"Slice", 5, "axes<10 ends<10 starts<10"},
  {"Softmax", 1, "axis"},
  {"SoftmaxCrossEntropyLoss", 3, "ignore_index reduction"},
  {"Softplus", 1, ""},
  {"Softsign", 1, ""},
  {"SpaceToDepth", 1, "blocksize mode>=28"},
  {"Split", 2, "axis num_outputs>=18 split<13"},
  {"SplitToSequence", 2, "axis keepdims"},
  {"Sqrt", 1, "consumed_inputs<6"},
  {"Squeeze", 2, "axes<13"},
  {"Sub", 2, "axis<7 broadcast<7 consumed_inputs<6"},
  {"Sum", kAny, "consumed_inputs<6"},
  {"SwiGLU", 2, "alpha"},
  {"Swish", 1, "alpha"},
  {"Tan", 1, ""},
  {"Tanh", 1, "consumed_inputs<6"},
  {"TensorScatter", 3, "axis mode"},
  {"TfIdfVectorizer", 1,
   "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
   "pool_strings weights"},
  {"ThresholdedRelu", 1, "alpha"},
  {"Tile", 3, ""},
  {"TopK", 2, "axis k<10 largest>=11 sorted>=11"},
  {"Transpose", 1, "perm"},
  {"Trilu", 2, "upper"},
  {"Unique", 1, "axis sorted"},
  {"Unpack", 2, "axis bits group_size radix"},
  {"Unsqueeze", 2, "axes<13"},
  {"Upsample", 2, "height_scale<7 mode scales>=7<9 width_scale<7"},
  {"Where", 3, ""},
  {"Xor", 2, "axis<7 broadcast<7"},
  {"ai.onnx.preview.FlexAttention", 3, "prob_mod scale score_mod softmax_precision"},
  {"ai.onnx.preview.training.Adagrad", kAny, "decay_factor epsilon norm_coefficient"},
  {"ai.onnx.preview.training.Adam", kAny,
   "alpha beta epsilon norm_coefficient norm_coefficient_post"},
  {"ai.onnx.preview.training.Momentum", kAny, "alpha beta mode norm_coefficient"},
  {"com.microsoft.Attention", 7,
   "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
   "rotary_embedding_dim scale unidirectional"},
  {"com.microsoft.BiasGelu", 2, ""},
  {"com.microsoft.DequantizeLinear", 3, "axis"},
  {"com.microsoft.DynamicQuantizeMatMul", 5, ""},
  {"com.microsoft.EmbedLayerNormalization", 9, "epsilon mask_index_type"},
  {"com.microsoft.FastGelu", 2, ""},
  {"com.microsoft.FusedMatMul", 2, "alpha transA transB transBatchA transBatchB"},
  {"com.microsoft.GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis"},
  {"com.microsoft.Gelu", 1, ""},
  {"com.microsoft.GroupQueryAttention", 17,
   "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
   "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
   "scale sliding_window_cache smooth_softmax softcap v_quant_type"},
  {"com.microsoft.MatMulIntegerToFloat", 7, ""},
  {"com.microsoft.MatMulNBits", 6, "K N accuracy_level bits block_size weight_prepacked"},
  {"com.microsoft.MultiHeadAttention", 10, "mask_filter_value num_heads scale unidirectional"},
  {"com.microsoft.QuantizeLinear", 3, "axis"},
  {"com.microsoft.QuickGelu", 1, "alpha"},
  {"com.microsoft.RotaryEmbedding", 4,
   "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
  {"com.microsoft.SkipLayerNormalization", 5, "epsilon"},
  {"com.microsoft.SkipSimplifiedLayerNormalization", 4, "epsilon"},
};
// clang-format on

static_assert(std::ranges::is_sorted(kSchemas, {}, &Schema::name));

// The number after `sign` in a word of Schema::attributes.
int64_t opset_after(std::string_view word, std::string_view sign, int64_t fallback) {
  const size_t at = word.find(sign);
  if (at != word.npos)
    std::from_chars(&word[at + sign.size()], word.data() + word.size(), fallback);
  return fallback;
}

}  // namespace

bool Schema::has_attribute(std::string_view attribute, int64_t opset) const {
  for (size_t start = 0; start < attributes.size();) {
    const std::string_view word = attributes.substr(start, attributes.find(' ', start) - start);
    if (word.substr(0, word.find_first_of("<>")) == attribute) {
      return opset >= opset_after(word, ">=", INT64_MIN) &&
             opset < opset_after(word, "<", INT64_MAX);
    }
    start += word.size() + 1;
  }
  return false;
}

const Schema& schema_of(std::string_view name) {
  const Schema* found = std::ranges::lower_bound(kSchemas, name, {}, &Schema::name);
  if (found == std::end(kSchemas) || found->name != name) {
    throw std::logic_error("schemas.cc has no row for " + std::string(name));
  }
  return *found;
}

}  // namespace tenon::formats::onnx
