#include "compiler/passes/pipeline.h"

#include "compiler/passes/rewriter.h"

namespace tenon::compiler {

Program optimise(const Program& program, const Environment& environment) {
  return rewrite(program, environment, {});
}

}  // namespace tenon::compiler
