#include "formats/onnx/header.h"

#include <protozero/pbf_reader.hpp>

namespace tenon::formats {
namespace {

std::map<int, std::string> texts_in(protozero::pbf_reader message, int first, int second) {
  std::map<int, std::string> texts;
  while (message.next()) {
    const int tag = message.tag();
    const bool is_text = message.wire_type() == protozero::pbf_wire_type::length_delimited;
    if (is_text && (tag == first || tag == second)) {
      texts[tag] = message.get_string();
    } else {
      message.skip();
    }
  }
  return texts;
}

}  // namespace

OnnxHeader read_onnx_header(std::string_view model) {
  using protozero::tag_and_type;
  using enum protozero::pbf_wire_type;
  enum : uint32_t { kProducer = 2, kDomain = 4, kVersion, kDescription, kGraph, kMetadata = 14 };
  constexpr int kGraphName = 2, kGraphDescription = 10, kKey = 1, kValue = 2;
  OnnxHeader header;
  for (protozero::pbf_reader reader(model.data(), model.size()); reader.next();) {
    switch (reader.tag_and_type()) {
      case tag_and_type(kProducer, length_delimited):
        header.producer = reader.get_string();
        break;
      case tag_and_type(kDomain, length_delimited):
        header.domain = reader.get_string();
        break;
      case tag_and_type(kVersion, varint):
        header.version = reader.get_int64();
        break;
      case tag_and_type(kDescription, length_delimited):
        header.description = reader.get_string();
        break;
      case tag_and_type(kGraph, length_delimited): {
        auto texts = texts_in(reader.get_message(), kGraphName, kGraphDescription);
        header.graph_name = texts[kGraphName];
        header.graph_description = texts[kGraphDescription];
        break;
      }
      case tag_and_type(kMetadata, length_delimited): {
        auto texts = texts_in(reader.get_message(), kKey, kValue);
        header.metadata[texts[kKey]] = texts[kValue];
        break;
      }
      default:
        reader.skip();
    }
  }
  return header;
}

}  // namespace tenon::formats
