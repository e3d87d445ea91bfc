// Copies a model field by field, so that what the importer does not read survives too.
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "formats/onnx/import.h"

namespace tenon::formats {
namespace {

using Contents = std::map<std::string, std::string_view>;

constexpr int kModelGraph = 7, kGraphInitializer = 5;
constexpr int kTensorDims = 1, kTensorDataType = 2, kTensorName = 8, kTensorRawData = 9;

// Calls `visit(field, bytes)`, with the reader at each field and the bytes of all of that field.
template <class Visit>
void for_each_field(std::string_view message, Visit visit) {
  protozero::pbf_reader reader(message.data(), message.size());
  for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
    const protozero::pbf_reader field = reader;
    reader.skip();
    visit(field, std::string_view(start, reader.data().data()));
  }
}

template <class Change>
std::string with_each(std::string_view message, int tag, Change change) {
  std::string result;
  for_each_field(message, [&](protozero::pbf_reader field, std::string_view bytes) {
    if (field.tag() != tag) return void(result += bytes);
    const protozero::data_view inner = field.get_view();
    protozero::pbf_writer(result).add_bytes(tag, change({inner.data(), inner.size()}));
  });
  return result;
}

std::string replaced(std::string_view tensor, const Contents& contents) {
  std::string header, name;
  for_each_field(tensor, [&](protozero::pbf_reader field, std::string_view bytes) {
    const int tag = field.tag();
    if (tag == kTensorDims || tag == kTensorDataType || tag == kTensorName) header += bytes;
    if (tag == kTensorName) name = field.get_string();
  });
  const auto found = contents.find(name);
  if (found == contents.end()) return std::string(tensor);
  protozero::pbf_writer(header).add_bytes(kTensorRawData, found->second.data(),
                                          found->second.size());
  return header;
}

}  // namespace

std::string replace_initializers(std::string_view model, const Contents& contents) {
  size_t most = model.size();
  for (const auto& [name, bytes] : contents) most = std::max(most, bytes.size());
  const auto require_fit = [](size_t size) {
    if (size > INT32_MAX)
      compiler::fail("the model would pass the 2 GB that an ONNX file can hold");
  };
  require_fit(most);
  return with_each(model, kModelGraph, [&](std::string_view graph) {
    std::string changed = with_each(graph, kGraphInitializer, [&](std::string_view tensor) {
      return replaced(tensor, contents);
    });
    require_fit(changed.size());
    return changed;
  });
}

}  // namespace tenon::formats
