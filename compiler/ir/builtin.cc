// The operations that the builder applies itself.
#include <algorithm>

#include "compiler/ir/builder_state.h"
#include "compiler/ir/folding.h"

namespace tenon::compiler {

constinit const Operation kSizes{
    .word = word("sizes"),
    .infer = [](const Application& call) -> Types {
      const abstract::Tensor type(call.attributes.dtype(), call.attributes.dims("shape"));
      if (is_floating(type.dtype())) fail("sizes are integers, not {}", name(type.dtype()));
      const Shape& values = call.attributes.dims("values");
      if (element_count(type.shape()) != std::ssize(values)) {
        fail("{} cannot be made of {} values", type.str(), values.size());
      }
      const auto is_kept = [&](const Dim& value) { return proves_fits(value, type.dtype()); };
      return {std::ranges::all_of(values, is_kept) ? type.with_elements(values) : type};
    },
};

constinit const Operation kNameSize{
    .word = {"name_size", "", "value:size", "The value, with a new symbol for it if it is large."},
    .form = Form::kHost,
    .infer = [](const Application&) -> Types { return {abstract::Tensor(abstract::int64, {})}; },
};

bool binds_elements(const Node& node) { return node.is(kNameSize) || node.op->name() == "bind"; }

constinit const Operation kRequire{
    .word = {"require", "", "left:size relation:int right:size message:text",
             "Fails with the message unless left equals (0), is at most (1) or broadcasts to (2) "
             "right."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      const Attributes& given = call.attributes;
      const int64_t relation = given.integer("relation");
      if (relation < 0 || relation > 2) fail("the relation must be 0, 1 or 2");
      call.builder.require(given.dim("left"), Relation(relation), given.dim("right"),
                           given.text("message"));
      return {};
    },
};

}  // namespace tenon::compiler
