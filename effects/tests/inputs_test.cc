#include "tenon/effects/inputs.h"

#include "effects/tests/expect_error.h"

namespace tenon::effects {
namespace {

TEST(Inputs, MustBeDistinctRefsWhereTheyAreChanged) {
  const abstract::Value tensor = abstract::Tensor(abstract::float32, {4});
  const abstract::Value inputs[] = {tensor, abstract::Ref{tensor, "cache"},
                                    abstract::Ref{tensor, "cache"}, abstract::Ref{tensor},
                                    abstract::Ref{tensor}};
  EXPECT_NO_THROW(check_inputs({read(1), read(2), write(3), write(4), write(Variable{3})}, inputs));
  EXPECT_ERROR(check_inputs({write(0)}, inputs), "Write<0> needs a ref, but input 0 is f32[4]");
  EXPECT_ERROR(check_inputs({read(5)}, inputs), "does not exist");
  EXPECT_ERROR(check_inputs({read(1), accum(2)}, inputs), "as Accum<2> and as Read<1>");
}

}  // namespace
}  // namespace tenon::effects
