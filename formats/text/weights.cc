#include "formats/text/weights.h"

#include <algorithm>
#include <filesystem>

#include "compiler/ir/error.h"
#include "formats/confined_path.h"
#include "formats/tensors/tensors.h"
#include "formats/text/lexer.h"

namespace tenon::formats {

using compiler::Constant;
using compiler::fail;

namespace {

constexpr char kDigestKey[] = "tenon.digest";

// The bits above an element's own are zero, or repeat its sign.
bool holds_one_element(int8_t byte, abstract::DType dtype) {
  return uint8_t(byte) >> dtype.bits == 0 ||
         (dtype.code == kDLInt && byte >> (dtype.bits - 1) == -1);
}

}  // namespace

bool is_stored_as_bytes(abstract::DType dtype) {
  return size_of(dtype) == 1 && dtype != abstract::boolean && dtype != abstract::int8 &&
         dtype != abstract::uint8;
}

std::string digest_of(const Weights& weights) {
  const std::hash<std::string_view> hash;
  std::string summary;
  for (const auto& [key, constant] : weights) {
    const abstract::Tensor type(constant.dtype, compiler::as_dims(constant.shape));
    summary += fmt::format("{} {} {}\n", key, type.str(), hash(constant.bytes()));
  }
  return fmt::format("{:016x}", hash(summary));
}

void write_weights(const std::string& path, const Weights& weights, const std::string& digest) {
  std::vector<NamedTensor> tensors;
  for (const auto& [key, constant] : weights) {
    const DLDataType dtype = is_stored_as_bytes(constant.dtype) ? abstract::uint8 : constant.dtype;
    tensors.push_back(
        {key, ffi::Tensor::wrap(dtype, constant.shape, constant.data.get(), constant.data)});
  }
  write_safetensors(path, tensors, {{kDigestKey, digest}});
}

const WeightFiles::File& WeightFiles::open(const std::string& file) {
  if (const auto found = files_.find(file); found != files_.end()) return found->second;
  if (program_path_.empty()) fail("a program that is not in a file cannot load {}", quote(file));
  File opened;
  const Safetensors read = read_safetensors(confined_path(program_path_, file));
  for (const auto& [key, tensor] : read.tensors) {
    Constant& constant =
        opened.tensors[key] = {DLDataType(tensor.dtype()),
                               {tensor.shape().begin(), tensor.shape().end()},
                               {std::make_shared<ffi::Tensor>(tensor), tensor.data()}};
    const char* const data = constant.bytes().data();
    constant.mapped =
        std::less_equal()(read.mapping.begin(), data) && std::less()(data, read.mapping.end());
  }
  if (read.metadata.contains(kDigestKey)) opened.digest = read.metadata.at(kDigestKey);
  return files_[file] = std::move(opened);
}

// Text that names no digest may read any file but the one that a later save has put beside it.
void WeightFiles::check_digest(const compiler::WeightRequest& request, const File& file) const {
  const bool is_own =
      request.file == std::filesystem::path(program_path_ + ".safetensors").filename();
  if (request.digest == file.digest || (request.digest.empty() && !is_own)) return;
  fail(
      "{} holds the weights of another save than this text\n  load again if a save is under way, "
      "and else save the model again; to use them anyway, {}",
      quote(request.file),
      file.digest.empty() ? "remove each digest" : "write digest=" + quote(file.digest));
}

Constant WeightFiles::load(const compiler::WeightRequest& request) {
  const std::string& key = request.key;
  const std::optional<abstract::DType> dtype = request.dtype;
  const File& file = open(request.file);
  check_digest(request, file);
  const auto found = file.tensors.find(key);
  if (found == file.tensors.end()) fail("{} holds no tensor {}", quote(request.file), quote(key));
  Constant constant = found->second;
  if (!abstract::parse_dtype(name(constant.dtype))) fail("{} has an unsupported dtype", quote(key));
  if (!dtype || dtype == constant.dtype) return constant;
  if (constant.dtype != abstract::uint8 || !is_stored_as_bytes(*dtype)) {
    fail("{0} is {1}, not {2}\n  to convert it, write {2}(weight(...))", quote(key),
         name(constant.dtype), name(*dtype));
  }
  const auto fits = [&](int8_t byte) { return holds_one_element(byte, *dtype); };
  if (dtype->bits < 8 && !std::ranges::all_of(constant.bytes(), fits)) {
    fail("{} has a byte that does not fit {}\n  store one element to a byte", quote(key),
         name(*dtype));
  }
  constant.dtype = *dtype;
  return constant;
}

}  // namespace tenon::formats
