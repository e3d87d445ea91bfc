// Cases that grow from what a backend fuses.
//
// A backend fuses few of all the chains that there are, so one that is drawn blindly seldom reaches
// its fused kernels. Here a layer is extended by what follows layers in networks, a link at a time,
// and a link is kept if the backend puts it in the layer's group.
#pragma once

#include "runtime/conformance/draft.h"

namespace tenon::conformance {

struct Link {
  size_t stage, choice;
};
using Links = std::vector<Link>;

// Throws if a link does not suit what comes before it.
Values draw_chain(const Family& family, Draft& draft, const Links& links);

// `fuses` says whether the backend puts both ends of such a chain in one group.
Links grow(const std::string& name, const std::function<bool(const Links&)>& fuses);

}  // namespace tenon::conformance
