// The arguments that several subcommands share.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "tenon/tenon.h"

namespace tenon::cli {

// MODEL, --backend, --threads, --precision, --state, --seed and --no-optimise.
class ModelArguments {
 public:
  Flags flags();

  const std::string& path() const { return path_; }
  Options options() const;
  Model load() const { return tenon::load(path_, options()); }

 private:
  std::string path_;
  Options options_;
  std::vector<std::string> state_;
  bool unoptimised_ = false;
};

// -i, and --dim for a command that can make inputs up.
class InputArguments {
 public:
  Flags file_flags();
  Flags flags();

  // The tensors of the files, under the names of the model's inputs.
  Inputs read(const Model& model) const;
  // The same, with made-up values for the other inputs. A size that nothing decides is 1.
  Inputs read_or_invent(const Model& model) const;

 private:
  std::vector<std::string> files_;
  std::vector<std::string> sizes_;
};

}  // namespace tenon::cli
