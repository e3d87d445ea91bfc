// Prints the first number of MiniLM's output for a short sentence.
#include <cstdio>

#include "tenon/tenon.h"

int main(int, char** argv) {
  const auto row = [](const std::vector<int64_t>& values) { return tenon::Tensor(values, {1, 3}); };
  const tenon::Outputs outputs =
      tenon::load(argv[1]).session().run({{"input_ids", row({101, 7592, 102})},
                                          {"attention_mask", row({1, 1, 1})},
                                          {"token_type_ids", row({0, 0, 0})}});
  std::printf("%f\n", outputs["last_hidden_state"].values<float>()[0]);
}
