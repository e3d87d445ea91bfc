#include "formats/confined_path.h"

#include <algorithm>
#include <filesystem>

#include "compiler/ir/error.h"

namespace tenon::formats {
namespace {

using compiler::fail;
using std::filesystem::path;

bool lies_within(const path& file, const path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

// The cache keeps REPOSITORY/snapshots/REVISION/FILE as a link to REPOSITORY/blobs/HASH.
bool is_blob_of_snapshot(const path& file, path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const path snapshots = folder.parent_path();
    if (snapshots.filename() == "snapshots" &&
        lies_within(file, snapshots.parent_path() / "blobs")) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::string confined_path(const std::string& model_path, const std::string& location) {
  const path given_folder = path(model_path).parent_path();
  const path relative = path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string::npos)
    fail("its location names no file");
  if (relative.is_absolute() || *relative.begin() == "..") {
    fail("the weight file \"{}\" lies outside the model's folder\n  keep it beside the model",
         location);
  }
  std::error_code error;
  const path folder = std::filesystem::canonical(given_folder.empty() ? "." : given_folder, error);
  const path file = error ? path() : std::filesystem::canonical(folder / relative, error);
  if (error) {
    fail("cannot read the weight file \"{}\": {}\n  it must be kept with the model",
         (given_folder / relative).string(), error.message());
  }
  const path real_model = std::filesystem::canonical(model_path, error);
  const bool is_beside_model = !error && lies_within(file, real_model.parent_path());
  if (!lies_within(file, folder) && !is_beside_model && !is_blob_of_snapshot(file, folder)) {
    fail(
        "the weight file \"{}\" is a link that leads outside the model's folder\n  copy the file "
        "there instead",
        location);
  }
  return file;
}

}  // namespace tenon::formats
