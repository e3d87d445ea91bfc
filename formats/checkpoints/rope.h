// Rotary position embedding, as a checkpoint's settings describe it.
#pragma once

#include "formats/checkpoints/decoder.h"

namespace tenon::formats::checkpoints {

struct RopeSettings {
  Name base = {"rope_theta", "rope.freq_base"};
  double default_base = 10000;
  // Its entry in a folder's `rope_parameters`, if that has one for each kind of layer.
  std::string_view layer_type = "full_attention";
  bool is_scaled = true;     // Whether `rope_scaling` applies to these layers.
  bool interleaved = false;  // Whether a pair is two neighbours.
};

class Rope {
 public:
  // Refuses a kind of scaling that is not implemented.
  Rope(Decoder& decoder, int64_t head_size, const RopeSettings& settings = {});

  // Turns the queries and the keys.
  QueryKeyValue operator()(const QueryKeyValue& heads) const;

 private:
  Value cosines_, sines_;
  bool interleaved_;
};

}  // namespace tenon::formats::checkpoints
