// What each step of a plan does. All have the type Step::Action.
#pragma once

#include "runtime/plan.h"

namespace tenon::runtime {

using Action = void(Frame& frame, const Step& step, const int64_t* sizes);

// actions.cc
Action run_region, transfer;
// views.cc
Action view_reshaped, view_transposed, view_sliced, view_broadcast, bind_elements, name_size;
// control.cc
Action run_cond, run_while, run_scan, run_call;
// lists.cc
Action make_list, measure_list, get_item, insert_item, erase_item, concat_items;
// refs.cc
Action make_ref, read_ref, assign_ref, append_to_ref, open_window;

// For a node that the host runs, or that is only a view.
Step::Action action_for(const compiler::Node& node);

// Narrows a tensor, in place, to a slice of itself.
void slice_in_place(Datum& tensor, const int64_t* starts, const int64_t* steps,
                    const int64_t* shape);

}  // namespace tenon::runtime
