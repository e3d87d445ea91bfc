// Loops in AVX2 or AVX-512. In a register, a bool is a lane that is zero or is not.
#include <xbyak/xbyak.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <mutex>
#include <utility>

#include "backends/cpu/loops/loops.h"

namespace tenon::cpu {
namespace {

using Vector = Xbyak::Ymm;

// Those that hold operands for one operation. Results have the rest.
constexpr int kSpareRegisters = 4;
constexpr size_t kBytesForOperation = 192;

// The arguments are in rdi (lines), rsi (rows) and rdx (columns). The column is in rcx, and each
// line's current row on the stack.
class LoopCode : public Xbyak::CodeGenerator {
 public:
  using Emit = void (*)(LoopCode& code, const Vector& result, const Vector* terms);

  static Emit emitter(const Map& map);

  LoopCode(const Loop& loop, int lanes, int registers)
      : CodeGenerator(kBytesForOperation * (loop.operations.size() + loop.lines.size() + 1),
                      Xbyak::DontSetProtectRWE),
        loop_(loop),
        lanes_(lanes),
        register_of_(loop.lines.size() + loop.operations.size(), -1) {
    for (int i = registers; i-- > 0;) vacant_.push_back(kSpareRegisters + i);
    const auto count = static_cast<uint32_t>(loop.lines.size());
    Xbyak::Label next_row, next_vector;
    sub(rsp, 8 * count);
    for (size_t i = 0; i < count; ++i) {
      mov(rax, ptr[rdi + i * sizeof(Lines) + offsetof(Lines, data)]);
      mov(ptr[rsp + 8 * i], rax);
    }
    L(next_row);
    load_repeated_lines();
    xor_(ecx, ecx);
    L(next_vector);
    for (size_t i = 0; i < loop.operations.size(); ++i) emit_operation(i);
    add(rcx, lanes);
    cmp(rcx, rdx);
    jl(next_vector, T_NEAR);
    for (size_t i = 0; i < count; ++i) {
      mov(rax, ptr[rdi + i * sizeof(Lines) + offsetof(Lines, row)]);
      add(ptr[rsp + 8 * i], rax);
    }
    dec(rsi);
    jnz(next_row, T_NEAR);
    add(rsp, 8 * count);
    vzeroupper();
    ret();
    for (auto& [bits, label] : constants_) {
      L(label);
      dd(bits);
    }
    setProtectModeRE();
  }

 private:
  enum Comparison : uint8_t { kEqual = 0, kUnordered = 3, kLess = 0x11, kLessOrEqual = 0x12 };
  enum Rounding : uint8_t { kNearest = 8, kDown = 9, kUp = 10 };

  bool is_wide() const { return lanes_ == 16; }
  Vector vector(int number) const { return is_wide() ? Xbyak::Zmm(number) : Vector(number); }
  Vector spare() const { return vector(kSpareRegisters - 1); }

  int take_register() {
    const int number = vacant_.back();
    vacant_.pop_back();
    return number;
  }

  bool is_used_after(int value, size_t operation) const {
    return std::any_of(
        loop_.operations.begin() + operation + 1, loop_.operations.end(),
        [&](const Loop::Operation& each) { return std::ranges::count(each.terms, value) > 0; });
  }

  // As many as leave a register for each result that is needed at once.
  void load_repeated_lines() {
    const auto count = static_cast<int>(loop_.lines.size());
    size_t needed = 1;
    for (size_t i = 0; i < loop_.operations.size(); ++i) {
      size_t live = 2;
      for (size_t made = 0; made <= i; ++made)
        live += is_used_after(count + static_cast<int>(made), i);
      needed = std::max(needed, live);
    }
    for (int i = 0; i < count && vacant_.size() > needed; ++i) {
      if (loop_.lines[i].repeats) load(vector(register_of_[i] = take_register()), i);
    }
  }

  void emit_operation(size_t index) {
    const Loop::Operation& operation = loop_.operations[index];
    Vector terms[kSpareRegisters - 1];
    for (int i = 0; i < std::ssize(operation.terms); ++i) {
      const int term = operation.terms[i];
      terms[i] = vector(register_of_[term] < 0 ? i : register_of_[term]);
      if (register_of_[term] < 0) load(terms[i], term);
    }
    const auto first_result = static_cast<int>(loop_.lines.size()),
               own = first_result + static_cast<int>(index);
    const Vector result = vector(register_of_[own] = take_register());
    emitter (*operation.map)(*this, result, terms);
    if (operation.line >= 0) store(operation.line, result);
    for (int value = first_result; value <= own; ++value) {
      if (register_of_[value] >= 0 && !is_used_after(value, index))
        vacant_.push_back(std::exchange(register_of_[value], -1));
    }
  }

  void load(const Vector& to, int line) {
    const auto [element, repeats] = loop_.lines[line];
    mov(rax, ptr[rsp + 8 * line]);
    if (element == Element::kFloat32)
      return repeats ? vbroadcastss(to, ptr[rax]) : vmovups(to, ptr[rax + rcx * 4]);
    if (element == Element::kBool)
      return repeats ? vpbroadcastb(to, ptr[rax]) : vpmovzxbd(to, ptr[rax + rcx]);
    repeats ? vpbroadcastw(to, ptr[rax]) : vpmovzxwd(to, ptr[rax + rcx * 2]);
    vpslld(to, to, 16);
  }

  // A bool here is the result of a comparison, and so has all its bits set or none.
  void store(int line, const Vector& from) {
    mov(rax, ptr[rsp + 8 * line]);
    if (loop_.lines[line].element == Element::kFloat32) return vmovups(ptr[rax + rcx * 4], from);
    vpsrld(vector(0), from, 31);
    if (is_wide()) return vpmovdb(ptr[rax + rcx], vector(0));
    vextracti128(xmm1, ymm0, 1);
    vpackssdw(xmm0, xmm0, xmm1);
    vpackuswb(xmm0, xmm0, xmm0);
    vmovq(ptr[rax + rcx], xmm0);
  }

  Vector constant(float value) {
    vbroadcastss(spare(), ptr[rip + constants_[std::bit_cast<uint32_t>(value)]]);
    return spare();
  }

  void round(const Vector& result, const Vector& x, Rounding how) {
    is_wide() ? vrndscaleps(result, x, how) : vroundps(result, x, how);
  }

  void compare(const Vector& result, const Vector& a, const Vector& b, Comparison how) {
    if (!is_wide()) return vcmpps(result, a, b, how);
    vcmpps(k1, a, b, how);
    vpmovm2d(result, k1);
  }

  void select(const Vector& result, const Vector& condition, const Vector& a, const Vector& b) {
    if (is_wide()) {
      vptestmd(k1, condition, condition);
      return vblendmps(result | k1, b, a);
    }
    vpcmpeqd(spare(), condition, constant(0));
    vblendvps(result, a, b, spare());
  }

  // The instructions for the greater and the lesser keep only a NaN of their second operand.
  void keep_nan(const Vector& result, const Vector& x) {
    compare(vector(2), x, x, kUnordered);
    select(result, vector(2), x, result);
  }

  const Loop loop_;
  const int lanes_;
  std::vector<int> register_of_, vacant_;
  std::map<uint32_t, Xbyak::Label> constants_;
};

LoopCode::Emit LoopCode::emitter(const Map& map) {
  using C = LoopCode&;
  using R = const Vector&;
  using X = const Vector*;
  static constexpr Emit kCopy = [](C c, R r, X x) { c.vmovaps(r, x[0]); };
  // clang-format off
  static constexpr std::pair<std::string_view, Emit> kOfFloats[] = {
      {"add",        [](C c, R r, X x) { c.vaddps(r, x[0], x[1]); }},
      {"sub",        [](C c, R r, X x) { c.vsubps(r, x[0], x[1]); }},
      {"mul",        [](C c, R r, X x) { c.vmulps(r, x[0], x[1]); }},
      {"div",        [](C c, R r, X x) { c.vdivps(r, x[0], x[1]); }},
      {"max",        [](C c, R r, X x) { c.vmaxps(r, x[1], x[0]), c.keep_nan(r, x[1]); }},
      {"min",        [](C c, R r, X x) { c.vminps(r, x[1], x[0]), c.keep_nan(r, x[1]); }},
      {"relu",       [](C c, R r, X x) { c.vmaxps(r, c.constant(0), x[0]); }},
      {"neg",        [](C c, R r, X x) { c.vxorps(r, c.constant(-0.f), x[0]); }},
      {"abs",        [](C c, R r, X x) { c.vandnps(r, c.constant(-0.f), x[0]); }},
      {"sqrt",       [](C c, R r, X x) { c.vsqrtps(r, x[0]); }},
      {"square",     [](C c, R r, X x) { c.vmulps(r, x[0], x[0]); }},
      {"cube",       [](C c, R r, X x) { c.vmulps(r, x[0], x[0]), c.vmulps(r, r, x[0]); }},
      {"floor",      [](C c, R r, X x) { c.round(r, x[0], kDown); }},
      {"ceil",       [](C c, R r, X x) { c.round(r, x[0], kUp); }},
      {"round",      [](C c, R r, X x) { c.round(r, x[0], kNearest); }},
      {"equal",      [](C c, R r, X x) { c.compare(r, x[0], x[1], kEqual); }},
      {"less",       [](C c, R r, X x) { c.compare(r, x[0], x[1], kLess); }},
      {"less_equal", [](C c, R r, X x) { c.compare(r, x[0], x[1], kLessOrEqual); }},
      {"select",     [](C c, R r, X x) { c.select(r, x[0], x[1], x[2]); }},
  };
  // clang-format on
  if (map.op == std::string_view("convert") && map.result == Element::kFloat32) {
    if (map.operand == Element::kFloat32 || map.operand == Element::kBfloat16) return kCopy;
    if (map.operand != Element::kBool) return nullptr;
    return [](C c, R r, X x) {
      c.vmovaps(r, c.constant(1));
      c.vxorps(c.vector(1), r, r);
      c.select(r, x[0], r, c.vector(1));
    };
  }
  const auto* const found =
      std::ranges::find(kOfFloats, map.op, &std::pair<std::string_view, Emit>::first);
  return map.operand == Element::kFloat32 && found != std::end(kOfFloats) ? found->second : nullptr;
}

class Generator final : public LoopGenerator {
 public:
  explicit Generator(int lanes) : lanes_(lanes) {}

  bool takes(const Map& map) const override { return LoopCode::emitter(map); }
  int registers() const override { return 2 * lanes_ - kSpareRegisters; }

  MapKernel generate(const Loop& loop) override {
    const std::lock_guard lock(mutex_);
    try {
      return made_.try_emplace(loop, loop, lanes_, registers()).first->second.getCode<MapKernel>();
    } catch (const Xbyak::Error& error) {
      if (error == Xbyak::ERR_CANT_PROTECT || error == Xbyak::ERR_CANT_ALLOC) return nullptr;
      throw;
    }
  }

 private:
  const int lanes_;
  std::mutex mutex_;
  std::map<Loop, LoopCode> made_;
};

}  // namespace

std::shared_ptr<LoopGenerator> LoopGenerator::for_lanes(int64_t lanes) {
  return lanes < 8 ? nullptr : std::make_shared<Generator>(lanes);
}

}  // namespace tenon::cpu
