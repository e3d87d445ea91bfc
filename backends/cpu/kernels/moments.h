// The two passes of a norm whose statistics span several rows.
#pragma once

#include "backends/cpu/kernels/rows.h"

namespace tenon::cpu {

[[gnu::flatten]] inline void column_deviations(const float* x, int64_t pitch, int64_t rows,
                                               int64_t columns, float* sums, float* squares) {
  for (int64_t at = 0; at < columns; at += kLanes) {
    const int64_t lanes = lesser(kLanes, columns - at);
    const Packet pivot = load(x + at, lanes);
    Packet sum[2] = {}, square[2] = {};
    const auto take = [&](int chain, int64_t row) {
      const Packet deviation = load(x + row * pitch + at, lanes) - pivot;
      sum[chain] += deviation;
      square[chain] = pmadd(deviation, deviation, square[chain]);
    };
    for (int64_t row = 0; row + 1 < rows; row += 2) {
      take(0, row);
      take(1, row + 1);
    }
    if (rows % 2 != 0) take(0, rows - 1);
    store(sums + at, sum[0] + sum[1], lanes);
    store(squares + at, square[0] + square[1], lanes);
  }
}

[[gnu::flatten]] inline Deviations row_deviations(const float* x, int64_t count, float pivot) {
  const auto deviation = [&](int64_t at, int64_t lanes) { return load(x + at, lanes) - pivot; };
  const auto square = [&](int64_t at, int64_t n) { return deviation(at, n) * deviation(at, n); };
  return {.sum = sum_of(count, deviation), .squares = sum_of(count, square)};
}

[[gnu::flatten]] inline void rescale(const Rescaling& given) {
  const Rescaling job = given;
  const auto rescale_rows = [&](auto term) {
    for (int64_t row = 0; row < job.rows; ++row) {
      for_each_vector(job.columns, [&](int64_t at, int64_t lanes) {
        const Packet x = load(job.x + row * job.pitch + at, lanes) - term(job.centre, at, lanes);
        store(job.out + row * job.out_pitch + at,
              pmadd(x, term(job.factor, at, lanes), term(job.shift, at, lanes)), lanes);
      });
    }
  };
  if (job.is_per_column) {
    rescale_rows([](const float* row, int64_t at, int64_t lanes) { return load(row + at, lanes); });
  } else {
    rescale_rows([](const float* only, int64_t, int64_t) { return splat(*only); });
  }
}

}  // namespace tenon::cpu
