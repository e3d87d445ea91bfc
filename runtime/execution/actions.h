// What each step of a plan does.
#pragma once

#include "runtime/execution/frame.h"

namespace tenon::runtime {

// `sizes` are a region's symbols, or else the node's integer attributes, in its word's order.
using Action = void(Frame& frame, const Step& step, const int64_t* sizes);

// Takes the action of the step's kind.
Action run_step;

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

// Narrows a tensor, in place, to a slice of itself.
void slice_in_place(RuntimeValue& tensor, const int64_t* starts, const int64_t* steps,
                    const int64_t* shape);

}  // namespace tenon::runtime
