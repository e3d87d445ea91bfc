// Speculative decoding: a small model guesses several tokens, and a large one checks them all in
// one run. Where a guess is wrong, both roll their caches back.
//
//   speculative_decoding TARGET.onnx DRAFT.onnx COUNT TOKEN...
//
// The models are decoders with one vocabulary, exported by Optimum with their past keys and values.
#include <algorithm>
#include <iostream>
#include <numeric>

#include "tenon/tenon.h"

namespace {

using Tokens = std::vector<int64_t>;

constexpr size_t kGuesses = 4;

// A model, and the text that its cache holds.
class Decoder {
 public:
  explicit Decoder(const tenon::Model& model) : session_(model.session()) {}

  size_t length() const { return length_; }

  // Feeds what is new in `text`, and returns the likeliest token after each new position.
  Tokens read(const Tokens& text) {
    const Tokens fresh(text.begin() + length_, text.end());
    const int64_t count = std::ssize(fresh);
    Tokens positions(count);
    std::iota(positions.begin(), positions.end(), length_);
    const tenon::Tensor logits = session_.run({
        {"input_ids", tenon::Tensor(fresh, {1, count})},
        {"position_ids", tenon::Tensor(positions, {1, count})},
        {"attention_mask", tenon::Tensor(Tokens(text.size(), 1), {1, std::ssize(text)})},
    })["logits"];
    length_ = text.size();

    Tokens likeliest;
    const int64_t vocabulary = logits.shape().back();
    for (int64_t i = 0; i < count; ++i) {
      const std::span<float> row = logits.values<float>().subspan(i * vocabulary, vocabulary);
      likeliest.push_back(std::ranges::max_element(row) - row.begin());
    }
    return likeliest;
  }

  struct Mark {
    tenon::Checkpoint checkpoint;
    size_t length;
  };

  Mark mark() { return {session_.checkpoint(), length_}; }

  // Keeps what was read since the mark only if it lies within the first `length` tokens.
  void settle(const Mark& mark, size_t length) {
    if (length_ > length) {
      session_.rollback(mark.checkpoint);
      length_ = mark.length;
    }
    session_.release(mark.checkpoint);
  }

 private:
  tenon::Session session_;
  size_t length_ = 0;
};

Tokens decode_plainly(Decoder target, Tokens text, size_t total) {
  while (text.size() < total) text.push_back(target.read(text).back());
  return text;
}

Tokens decode_speculatively(Decoder target, Decoder draft, Tokens text, size_t total) {
  size_t rounds = 0, accepted = 0;
  for (; text.size() < total; ++rounds) {
    Tokens guessed = text;
    guessed.push_back(draft.read(guessed).back());
    const Decoder::Mark draft_mark = draft.mark();
    while (guessed.size() < text.size() + kGuesses) guessed.push_back(draft.read(guessed).back());

    // After a rollback the target is behind. It catches up first, or it could fall ever further.
    if (target.length() + 1 < text.size()) target.read({text.begin(), text.end() - 1});
    const Decoder::Mark target_mark = target.mark();
    const Tokens wanted = target.read(guessed);
    for (size_t i = 0; i <= kGuesses; ++i) {
      text.push_back(wanted[i]);
      if (i == kGuesses || wanted[i] != guessed[text.size() - 1]) break;
      ++accepted;
    }
    draft.settle(draft_mark, text.size() - 1);
    target.settle(target_mark, text.size() - 1);
  }
  std::cout << "accepted " << accepted << " of " << rounds * kGuesses << " guesses\n";
  text.resize(total);
  return text;
}

void print(const char* title, const Tokens& text) {
  std::cout << title;
  for (const int64_t token : text) std::cout << ' ' << token;
  std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5) {
    std::cerr << "usage: speculative_decoding TARGET.onnx DRAFT.onnx COUNT TOKEN...\n";
    return 2;
  }
  const tenon::Model target = tenon::load(argv[1], {.state = "auto"});
  const tenon::Model draft = tenon::load(argv[2], {.state = "auto"});
  Tokens prompt;
  for (int i = 4; i < argc; ++i) prompt.push_back(std::stoll(argv[i]));
  const size_t total = prompt.size() + std::stoul(argv[3]);

  const Tokens speculative = decode_speculatively(Decoder(target), Decoder(draft), prompt, total);
  const Tokens plain = decode_plainly(Decoder(target), prompt, total);
  print("speculative:", speculative);
  print("plain:", plain);
  return speculative == plain ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
