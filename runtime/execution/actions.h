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
Action run_cond, run_loop, run_call;
// packed_calls.cc
Action call_packed;
// lists.cc
Action make_list, measure_list, get_item, insert_item, erase_item, concat_items;
// refs.cc
Action make_ref, read_ref, assign_ref, append_to_ref, open_window, keep_in_ref, select_in_ref;
// pages.cc
Action list_pages, write_to_pages;

// Narrows a tensor, in place, to a slice of itself.
void slice_in_place(RuntimeValue& tensor, const int64_t* starts, const int64_t* steps,
                    const int64_t* shape);

// Checks of a step whose first operand is a ref. The index is returned as counted from the front.
void check_shape_of_ref(Frame& frame, const Step& step, const int64_t* shape);
void check_window(const Step& step, const RuntimeValue& whole, const int64_t* starts,
                  const int64_t* steps, const int64_t* shape);
int64_t checked_index(const Step& step, int64_t index, int64_t size);

}  // namespace tenon::runtime
