// The right answer, from the reference backend, and how far from it a sound kernel may be.
//
// One tolerance for all would be too tight after a cancellation and too loose everywhere else. So
// each element carries its own bound, which grows by the rules of forward error analysis.
#pragma once

#include "runtime/conformance/draft.h"

namespace tenon::conformance {

using Reals = std::vector<double>;

struct Estimate {
  Constant value;
  Reals slack;  // For each element; empty if all are exact.
};

using Estimates = std::map<ValueId, Estimate>;

class Oracle {
 public:
  // `dtype` is the narrowest that a kernel may round to, and `precision` the backend's option.
  Oracle(const Environment& environment, DType dtype, std::string_view precision);

  // The same answers, sooner, with no slack.
  Oracle without_slack() const;

  // Adds the node's results to `known`, or replaces the operand that it writes. Throws an Error
  // where the vocabulary demands one.
  void run(const Program& program, const Node& node, const Sizes& sizes, Estimates& known) const;

  Reals reals(const Constant& constant) const;

 private:
  struct Step;
  struct Spacing {
    double relative = 0;  // Between 1 and the next value.
    double least = 0;     // Anything smaller may become zero.
  };

  Spacing spacing_of(DType dtype) const;
  void run_loop(const Program& program, const Node& node, Estimates& known) const;
  Estimate estimate(Step step) const;
  std::vector<Estimate> decompose(const Step& step) const;
  Reals in_double(const Step& step, const std::vector<Reals>& operands) const;
  Reals undecided(Step step) const;
  Reals elementwise_slack(const Step& step, const Constant& result) const;
  Reals accumulated_slack(const Step& step, const Constant& result) const;
  Reals quantisation_slack(const Step& step, const std::vector<Reals>& magnitudes,
                           const Reals& total) const;
  Reals moved_slack(Step step) const;

  const Environment& environment_;
  Spacing narrow_;
  double product_error_;
  bool quantises_;
  bool bounds_errors_ = true;
};

// Whether the sizes meet all that the program requires.
bool meets_requirements(const Program& program, const Sizes& sizes);

}  // namespace tenon::conformance
