// Lets values whose lifetimes do not overlap share a place. Which do is settled once, from their
// symbolic shapes; a place is then as large as its largest value turns out to be.
#pragma once

#include <map>
#include <vector>

#include "runtime/host/backend.h"
#include "tenon/abstract/tensor.h"

namespace tenon::runtime {

class ArenaLayout {
 public:
  // The place of a value that lives from step `first` through `last`. `first` may never fall.
  int assign(const abstract::Tensor& type, const Backend* memory, int first, int last);

  // The memory of each place.
  const std::vector<const Backend*>& places() const { return places_; }

 private:
  std::vector<const Backend*> places_;
  std::vector<double> estimates_;
  std::multimap<int, int> taken_;                              // By the last step that needs it.
  std::map<const Backend*, std::multimap<double, int>> free_;  // By its estimated size.
};

}  // namespace tenon::runtime
