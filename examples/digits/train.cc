// Trains a classifier of handwritten digits, alone or as one of mpirun's ranks.
//
//   train DIGITS.csv STATE.safetensors [--mpi]
//
// Each line of the file has 64 pixels from 0 to 16, and then the digit. The state is saved as the
// training goes, and a later run carries on from it.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>

#include "tenon/tenon.h"

namespace {

using namespace tenon;

constexpr int64_t kPixels = 64, kColumns = kPixels + 1, kHidden = 96, kBatch = 64, kSteps = 1500;

using Rows = std::vector<float>;

// Every fifth line is held out.
std::pair<Rows, Rows> read_digits(const std::string& path) {
  std::ifstream file(path);
  Rows training, held_out;
  int count = 0;
  for (std::string line; std::getline(file, line);) {
    if (line.find_first_not_of(" \r") == line.npos) continue;
    Rows& rows = ++count % 5 == 0 ? held_out : training;
    std::istringstream fields(line);
    for (std::string field; std::getline(fields, field, ',');)
      rows.push_back(std::strtof(field.c_str(), nullptr));
    if (rows.size() % kColumns != 0)
      throw std::runtime_error(path + ": a line does not have 65 numbers");
  }
  if (held_out.empty()) throw std::runtime_error("cannot read five lines from " + path);
  return {training, held_out};
}

NamedRefs first_weights() {
  std::mt19937 random;
  NamedRefs weights;
  const auto add = [&](const std::string& name, int64_t rows, int64_t columns) {
    const Tensor values = Tensor::empty(float32, {rows, columns});
    for (float& value : values.values<float>())
      value = std::normal_distribution<float>(0, 0.1)(random);
    weights.emplace(name, Ref(values, {name}));
  };
  add("hidden", kPixels, kHidden);
  add("hidden_bias", 1, kHidden);
  add("scores", kHidden, 10);
  add("scores_bias", 1, 10);
  return weights;
}

template <class Weights>
Array scores(const Weights& weights, const Array& rows) {
  const Array pixels = rows[{Slice(), Slice{0, kPixels}}] / 16;
  const Array hidden = silu(matmul(pixels, weights.at("hidden")) + weights.at("hidden_bias"));
  return matmul(hidden, weights.at("scores")) + weights.at("scores_bias");
}

Array digits_of(const Array& rows) { return astype(rows[{Slice(), kPixels}], int64); }

Array loss(const NamedRefs& weights, const Array& rows) {
  return -sum(log_softmax(scores(weights, rows))[{arange(rows.dim(0)), digits_of(rows)}]) / kBatch;
}

// One step. With MPI, each rank takes its share of the batch.
Model make_trainer(bool has_mpi) {
  const NamedRefs weights = first_weights();
  const AdamW optimiser(weights);
  const Ref next_step(Tensor::zeros(int64, {}), {"next_step"});
  const auto total = [&](const Array& x) { return has_mpi ? axis_sum(x, "mpi") : x; };
  const auto step = [&](const NamedArrays& inputs) -> NamedArrays {
    const Array rank = has_mpi ? axis_index("mpi") : Array(0);
    Array rows = inputs.at("rows");
    if (has_mpi) rows = rows[equal(arange(kBatch) % axis_size("mpi"), rank)];
    auto [value, gradients] = value_and_grad(loss)(weights, rows);
    for (auto& [name, gradient] : gradients) gradient = total(gradient);
    optimiser.step(gradients, 0.01 * (1 - inputs.at("step") / kSteps));
    next_step.set(inputs.at("step") + 1);
    return {{"loss", total(value)}, {"rank", rank}};
  };
  return trace(step, {{"rows", float32, Shape{kBatch, kColumns}}, {"step", int64, Shape{}}});
}

// It depends only on the step, so a run that resumes sees the same batches.
Tensor batch_at(const Rows& rows, int64_t step) {
  std::mt19937 random(step);
  Rows batch;
  for (int i = 0; i < kBatch; ++i) {
    const auto row = rows.begin() + random() % (rows.size() / kColumns) * kColumns;
    batch.insert(batch.end(), row, row + kColumns);
  }
  return {batch, {kBatch, kColumns}};
}

void train(const std::string& data, const std::string& saved, bool has_mpi) {
  const auto [training, held_out] = read_digits(data);
  const Model trainer = make_trainer(has_mpi);
  Session session = std::filesystem::exists(saved) ? trainer.session(saved) : trainer.session();
  const auto accuracy = jit([](const NamedArrays& weights, const Array& rows) {
    return mean(equal(argmax(scores(weights, rows), 1), digits_of(rows)));
  });
  const Tensor test(held_out, {std::ssize(held_out) / kColumns, kColumns});

  for (int64_t step = session.state()["next_step"].values<int64_t>()[0]; step < kSteps; ++step) {
    const Checkpoint before = session.checkpoint();
    const Outputs outputs =
        session.run({{"rows", batch_at(training, step)}, {"step", Tensor({step}, {})}});
    const float value = outputs["loss"].values<float>()[0];
    if (!std::isfinite(value)) session.rollback(before);
    if (outputs["rank"].values<int64_t>()[0] != 0) continue;
    if (!std::isfinite(value))
      std::cout << "step " << step + 1 << ": the loss is not finite; rolled back\n";
    if ((step + 1) % 100 != 0) continue;
    session.save(saved);
    std::cout << "step " << step + 1 << ": loss " << value << ", held-out accuracy "
              << accuracy(session.state(), test).values<float>()[0] << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3 && (argc != 4 || argv[3] != std::string("--mpi"))) {
    std::cerr << "usage: train DIGITS.csv STATE.safetensors [--mpi]\n";
    return 2;
  }
  train(argv[1], argv[2], argc == 4);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
