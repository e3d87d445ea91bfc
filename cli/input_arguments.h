#pragma once

#include <string>
#include <vector>

#include "cli/model_arguments.h"
#include "tenon/sdk/model.h"

namespace tenon::cli {

// -i, and --dim for a command that can make inputs up.
class InputArguments {
 public:
  Flags file_flags();
  Flags flags();

  // Of --dim.
  Sizes given_sizes() const;
  // The tensors of the files, under the names of the model's inputs.
  Inputs read(const Model& model) const;
  // The same, with made-up values for the other inputs. A size that nothing decides is 1.
  Inputs read_or_invent(const Model& model) const;

 private:
  std::vector<std::string> files_;
  std::vector<std::string> sizes_;
};

}  // namespace tenon::cli
