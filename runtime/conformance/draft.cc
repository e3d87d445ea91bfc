#include "runtime/conformance/draft.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/folding.h"

namespace tenon::conformance {
namespace {

// By a case's number. The first failure is reported, so the small ones come first.
constexpr double kElementCounts[] = {6, 300, 20, 60, 2000, 30, 700, 8000, 100, 1200, 40, 120000};

bool is_all_static(int number) { return number % 5 == 0 || number % 5 == 2; }
bool is_all_symbolic(int number) { return number % 5 == 3; }

double special_real(Random& random) { return random.pick<double>({NAN, INFINITY, -INFINITY}); }

double wild_real(Random& random) {
  if (random.one_in(8)) return special_real(random);
  const double sign = random.pick({-1.0, 1.0});
  if (random.one_in(3)) {
    return sign *
           random.pick({0., 0., 1., .5, 1.5, 2., 2.5, 3., 100., 255.5, 3e9, 1e19, 1e30, 1e-10});
  }
  return sign * (random.one_in(3) ? std::exp(random.real(-12, 4)) : random.real(0, 4));
}

double real_element(Fill fill, Random& random, int64_t count) {
  const bool spike = random.one_in(int(count / 2 + 4));
  switch (fill) {
    case Fill::kWild:
    case Fill::kDivisor:
    case Fill::kSmall:
      return wild_real(random);
    case Fill::kSpiked:
      return spike ? special_real(random) : random.real(-2, 2);
    case Fill::kNearOne:
      return random.pick({-1, 1}) * std::exp(random.real(-1, 1) / std::sqrt(count));
    case Fill::kTies:
      return spike ? special_real(random) : double(random.between(-3, 3));
    case Fill::kPositive:
      return random.real(0, 2);
    case Fill::kOffset:
      return 4000 + random.real(-2, 2);
    case Fill::kMask:
      return random.one_in(3) ? -INFINITY : 0;
    default:
      return random.real(-2, 2);
  }
}

int64_t integer_element(Fill fill, Random& random, DType dtype, int64_t bound) {
  if (dtype == abstract::boolean) return random.between(0, 1);
  if (fill == Fill::kIndex) return bound > 0 ? random.between(-bound, bound - 1) : 0;
  if (fill == Fill::kSmall) return random.between(-2, random.one_in(2) ? 4 : dtype.bits + 1);
  if (fill == Fill::kNearOne) return random.pick({-3, -1, 1, 1, 3});
  if (fill == Fill::kTies) return random.between(-3, 3);
  const uint64_t top = uint64_t{1} << (dtype.bits - 1);
  auto value = random.one_in(2) ? uint64_t(random.between(-9, 9)) : random.bits();
  if (random.one_in(4)) value = random.pick<uint64_t>({0, 1, ~uint64_t{0}, top, top - 1});
  const bool wraps_to_zero = value << (64 - dtype.bits) == 0;
  return fill == Fill::kDivisor && wraps_to_zero ? 1 : int64_t(value);
}

}  // namespace

Integers evaluate(const Shape& shape, const Sizes& sizes) {
  Integers values;
  for (const Dim& dim : shape) values.push_back(dim.substitute(sizes).constant().value_or(-1));
  return values;
}

Draft::Draft(const Environment& environment, std::string name, DType dtype, int number)
    : Random(name),
      name(std::move(name)),
      dtype(dtype),
      number(number),
      builder(environment),
      environment_(environment) {}

Dim Draft::symbol(const Integers& values) {
  const std::string letter = fmt::format("n{}", calls[0].size());
  for (int call = 0; call < kCalls; ++call) calls[call][letter] = values[call];
  // Only an input binds a symbol. Nothing reads this one.
  builder.input({}, abstract::Tensor(abstract::boolean, {Dim::symbol(letter)}));
  return Dim::symbol(letter);
}

Dim Draft::size(int64_t planned, int64_t least) {
  planned = std::max(planned, least);
  if (is_all_static(number) || (!is_all_symbolic(number) && one_in(2))) return planned;
  const int64_t edge = one_in(4) ? least : pick<int64_t>({1, planned + 1, planned + 1});
  return symbol({planned, std::max(edge, least),
                 between(std::min(planned, std::max<int64_t>(least, 1)), planned)});
}

Shape Draft::shape(int rank, int least, double power) {
  std::vector<double> shares;
  double total = 0;
  for (int axis = 0; axis < rank; ++axis)
    total += shares.emplace_back(one_in(6) ? 0.01 : real(0.2, 1));
  const double count = std::pow(kElementCounts[number % std::size(kElementCounts)], power);
  Shape sizes;
  for (const double share : shares) {
    int64_t extent = std::llround(std::pow(count, share / total));
    // Kernels change their path at the width of a vector.
    if (extent > 12 && one_in(2)) extent = (extent + 4) / 16 * 16 + pick({-1, 0, 0, 1});
    sizes.push_back(size(number > 1 && one_in(25) ? 0 : extent, least));
  }
  return sizes;
}

Shape Draft::narrowed(const Shape& to, int kept) {
  Shape sizes = to;
  const int free = int(to.size()) - kept;
  for (Dim& dim : std::span(sizes).first(free)) {
    if (one_in(3)) {
      dim = 1;
    } else if (!is_all_static(number) && one_in(4)) {
      // Another symbol, which turns out to be equal in some calls and 1 in others.
      Integers values;
      for (const Sizes& call : calls) values.push_back(one_in(2) ? 1 : evaluate({dim}, call)[0]);
      dim = symbol(values);
    }
  }
  sizes.erase(sizes.begin(), sizes.begin() + (one_in(2) ? between(0, free) : 0));
  return sizes;
}

Value Draft::input(const Shape& shape, Fill fill, DType of, const Dim& bound) {
  const Value value = builder.input({}, abstract::Tensor(of, shape));
  recipes_[value.id] = {shape, fill, of, bound};
  return value;
}

Value Draft::weights(const Shape& shape, Fill fill, DType of, const Dim& bound) {
  if (!constants_of(shape) || !bound.constant() || one_in(4)) return input(shape, fill, of, bound);
  return builder.constant(
      generate({shape, fill, of, bound}, Random(std::to_string(bits())), 0, false));
}

Value Draft::constant(const Integers& shape, Fill fill, double largest) {
  const Random random(std::to_string(bits()));
  if (!is_sketch)
    return builder.constant(
        generate({as_dims(shape), fill, dtype, 0, largest / 2}, random, 0, false));
  const std::vector<char> bytes(Constant{.shape = shape}.size() * size_of(dtype), '\x3c');
  return builder.constant(Constant::copy_of(dtype, shape, bytes.data()));
}

void Draft::reseed(std::string_view part) {
  static_cast<Random&>(*this) = Random(fmt::format("{} {}", name, part));
}

Value Draft::state(const Shape& shape) {
  const Value value = builder.input({}, abstract::Ref{abstract::Tensor(dtype, shape)});
  recipes_[value.id] = {shape, Fill::kNearOne, dtype};
  return value;
}

Program Draft::finish(const Values& results) {
  Program program = builder.finish(std::vector<Output>(results.size()), results);
  for (ValueInfo& value : program.values) {
    if (const auto* ref = value.type.get_if<abstract::Ref>()) value.type = Type(ref->contents);
  }
  return program;
}

Constant Draft::data(ValueId input, int call) const {
  const Random random(fmt::format("{} {} {}", name, input, call));
  // The fault comes first, so that the later calls show whether the backend recovers.
  return generate(recipes_.at(input), random, call, call == 0 && number % 6 == 2);
}

Constant Draft::generate(const Recipe& recipe, Random random, int call, bool faulty) const {
  const Integers shape = evaluate(recipe.shape, calls[call]);
  const int64_t count = Constant{.shape = shape}.size();
  Constant wide;
  if (is_floating(recipe.dtype)) {
    std::vector<double> reals(count);
    for (double& element : reals)
      element = recipe.factor * real_element(recipe.fill, random, count);
    wide = Constant::copy_of(abstract::float64, shape, reals.data());
  } else {
    const int64_t bound = evaluate({recipe.bound}, calls[call])[0];
    Integers integers(count);
    for (int64_t& element : integers)
      element = integer_element(recipe.fill, random, recipe.dtype, bound);
    if (faulty && count > 0 && recipe.fill == Fill::kDivisor) integers.back() = 0;
    if (faulty && count > 0 && recipe.fill == Fill::kIndex)
      integers.back() = random.pick({bound, -bound - 1});
    wide = Constant::copy_of(abstract::int64, shape, integers.data());
  }
  return environment_.evaluate("convert", {wide},
                               {{"dtype", std::string(abstract::name(recipe.dtype))}}, recipe.dtype,
                               shape);
}

}  // namespace tenon::conformance
