// One statement for each node. Regions become the blocks of an `if`, or functions that are passed
// on.
#include "formats/text/printer.h"

#include <algorithm>
#include <set>

#include "compiler/ops/directives.h"
#include "compiler/ops/table.h"
#include "formats/text/lexer.h"
#include "formats/text/literals.h"
#include "formats/text/parser.h"
#include "formats/text/spelling.h"

namespace tenon::formats {
namespace {

using namespace compiler;
using Ids = std::span<const ValueId>;
using Texts = std::vector<std::string>;

constexpr int64_t kMostInlineElements = 8;
constexpr size_t kLongestSignature = 100;

std::string joined(const Texts& items, std::string_view separator = ", ") {
  std::string text;
  for (const std::string& item : items) text.append(&item == items.data() ? "" : separator) += item;
  return text;
}

// One item stands alone, and any other number makes a tuple.
std::string grouped(const Texts& items) {
  return items.size() == 1 ? items[0] : '(' + joined(items) + ')';
}

class Printer {
 public:
  Printer(const Program& program, const std::string& weights_file, const std::string& digest)
      : program_(program), weights_file_(weights_file), digest_(digest), names_(program) {}

  Printed print() {
    std::string functions = main();
    for (size_t i = 0; i < called_.size(); ++i) functions += '\n' + function(called_[i]);
    return {fmt::format("tenon {}\n\n{}{}{}", kTextVersion, constants_,
                        constants_.empty() ? "" : "\n", functions),
            std::move(weights_)};
  }

 private:
  // ---- Values ----

  std::string constant_text(const Constant& constant, const std::string& name) {
    if (const std::optional<std::string> text = literal_text(constant)) {
      return name.empty() ? *text : fmt::format("constant({}, {})", *text, quote(name));
    }
    const auto is_ascii = [](unsigned char c) { return c < 0x80; };
    std::string key = name;
    if (key.empty() || key.starts_with("__") || !std::ranges::all_of(key, is_ascii))
      key = "constant";
    while (!keys_.insert(key).second) key += fmt::format(".{}", weights_.size());
    weights_.emplace_back(key, constant);
    std::string text = fmt::format("weight({}, {}", quote(weights_file_), quote(key));
    if (is_stored_as_bytes(constant.dtype))
      text += ", dtype=" + quote(abstract::name(constant.dtype));
    if (key != name) text += ", name=" + quote(name);
    if (!digest_.empty()) text += ", digest=" + quote(digest_);
    return text + ')';
  }

  std::string use(ValueId id) {
    const ValueInfo& info = program_.values[id];
    if (!info.constant) return names_.value(id);
    if (info.name.empty() && info.constant->size() <= kMostInlineElements) {
      if (const std::optional<std::string> text = literal_text(*info.constant)) return *text;
    }
    if (defined_.insert(id).second) {
      constants_ += fmt::format("{}: {} = {}\n", names_.value(id), names_.type(info.type),
                                constant_text(*info.constant, info.name));
    }
    return names_.value(id);
  }

  Texts uses(Ids ids) {
    Texts texts;
    for (const ValueId id : ids) texts.push_back(use(id));
    return texts;
  }

  Texts targets(Ids ids) {
    Texts texts;
    for (const ValueId id : ids) {
      texts.push_back(names_.value(id));
      texts.back() += ": " + names_.type(program_.type(id));
    }
    return texts;
  }

  std::string attribute_text(const Attribute& attribute) const {
    const auto& value = attribute.value;
    if (const Dim* one = std::get_if<Dim>(&value)) return names_.size(*one);
    if (const Shape* many = std::get_if<Shape>(&value)) return names_.sizes(*many);
    if (const double* real = std::get_if<double>(&value)) return real_text(*real);
    if (const std::string* text = std::get_if<std::string>(&value)) return quote(*text);
    if (const Callee* callee = std::get_if<Callee>(&value)) return quote((*callee)->name);
    Texts reals;
    for (const double real : std::get<std::vector<double>>(value)) reals.push_back(real_text(real));
    return reals.empty() ? "f64([])" : '[' + joined(reals) + ']';
  }

  // ---- Blocks ----

  // `result` spells the last line, from the block's results.
  template <class Result>
  std::string block(const Block& block, Result result) {
    const std::string outer = indent_;
    indent_ += "  ";
    std::string text = "{\n";
    for (const Node& node : block.nodes) text += statement(node);
    if (const std::string last = result(Ids(block.results)); !last.empty()) {
      text += indent_ + last + '\n';
    }
    indent_ = outer;
    return text + indent_ + '}';
  }

  std::string plain_block(const Block& body, bool may_be_empty) {
    return block(body,
                 [&](Ids ids) { return ids.empty() && may_be_empty ? "" : grouped(uses(ids)); });
  }

  // Such as `((a, b), c)`: a group of each of the `counts`, and a last one of the rest.
  template <class Spell>
  std::string groups(Ids ids, std::initializer_list<size_t> counts, Spell spell) {
    Texts texts;
    for (const size_t count : counts) {
      texts.push_back(grouped(spell(ids.first(count))));
      ids = ids.subspan(count);
    }
    texts.push_back(grouped(spell(ids)));
    return '(' + joined(texts) + ')';
  }

  std::string target_groups(Ids all, std::initializer_list<size_t> counts) {
    return groups(all, counts, [&](Ids ids) { return targets(ids); });
  }

  std::string loop_body(const Block& body, std::initializer_list<size_t> inputs, size_t first) {
    const std::string head = "fn" + target_groups(body.parameters, inputs) + ' ';
    return head + block(body, [&](Ids ids) {
             return groups(ids, {first}, [&](Ids part) { return uses(part); });
           });
  }

  // ---- Nodes ----

  std::string operation(const Node& node) {
    const Texts operands = uses(node.operands);
    const auto group_of = [&](size_t from, size_t to) {
      return grouped({operands.begin() + from, operands.begin() + to});
    };
    if (node.is(kCond)) {
      const std::string then = plain_block(node.regions[0], true);
      return fmt::format("if {} {} else {}", operands[0], then, plain_block(node.regions[1], true));
    }
    if (node.is(kWhile)) {
      return fmt::format("loop(go={}, initial={}, body={})", operands[0],
                         group_of(1, operands.size()), loop_body(node.regions[0], {}, 1));
    }
    if (node.is(kScan)) {
      const size_t carried = node.attributes.integer("carried");
      return fmt::format("scan(initial={}, over={}, length={}, {}body={})", group_of(0, carried),
                         group_of(carried, operands.size()),
                         names_.size(node.attributes.dim("length")),
                         node.attributes.integer("reverse") ? "reverse=true, " : "",
                         loop_body(node.regions[0], {carried}, carried));
    }
    if (node.is(kCustomDerivative)) return custom_derivative(node, operands);
    if (node.is(kCall)) {
      return function_name(node.attributes.integer("function")) + '(' + joined(operands) + ')';
    }
    Texts arguments = operands;
    for (const Attribute& attribute : node.attributes) {
      arguments.push_back(name_text(attribute.name) + '=' + attribute_text(attribute));
    }
    return name_text(node.op->name()) + '(' + joined(arguments) + ')';
  }

  std::string custom_derivative(const Node& node, const Texts& operands) {
    const Block &primal = node.regions[0], &rule = node.regions[1];
    std::string text = node.attributes.integer("reverse") ? "custom_vjp" : "custom_jvp";
    text += "(fn(" + joined(targets(primal.parameters)) + ") ";
    text += plain_block(primal, false);
    text += ", fn" + target_groups(rule.parameters, {operands.size(), primal.results.size()}) + ' ';
    text += plain_block(rule, false);
    return text + ")(" + joined(operands) + ')';
  }

  std::string statement(const Node& node) {
    std::string left = joined(targets(node.results));
    if (node.is(kScan) && !left.empty()) {
      left = target_groups(node.results, {size_t(node.attributes.integer("carried"))});
    }
    const std::string right = operation(node);
    std::string text = indent_ + left + (left.empty() ? "" : " = ") + right;
    if (!node.label.empty()) text += " as " + quote(node.label);
    if (binds_elements(node) && !node.binds.empty()) {
      Texts symbols;
      for (const Dim& dim : *program_.tensor(node.results[0]).elements()) {
        symbols.push_back(names_.size(dim));
      }
      text += fmt::format("\n{}({}{}) = as_sizes({})", indent_, joined(symbols),
                          symbols.size() == 1 ? "," : "", use(node.results[0]));
    }
    return text + '\n';
  }

  // ---- Functions ----

  const std::string& function_name(int index) {
    const auto [entry, is_new] = function_names_.try_emplace(index);
    if (is_new) {
      entry->second = names_.fresh(program_.functions[index].name, "function");
      called_.push_back(index);
    }
    return entry->second;
  }

  std::string function(int index) {
    const Function& callee = program_.functions[index];
    Texts results;
    for (const Type& type : callee.results) results.push_back(names_.type(type));
    const std::string head = fmt::format("fn {}({}) -> {} ", function_name(index),
                                         joined(targets(callee.body.parameters)), grouped(results));
    return head + plain_block(callee.body, false) + '\n';
  }

  std::string main() {
    Texts inputs, outputs;
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      const Input& input = program_.inputs[i];
      const ValueId id = program_.main.parameters[i];
      inputs.push_back(names_.value(id) + ": " + names_.type(program_.type(id), input.optional));
      if (input.fallback) inputs.back() += " = " + constant_text(*input.fallback, {});
    }
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      const Output& output = program_.outputs[i];
      outputs.push_back(name_text(output.name) + ": " +
                        names_.type(program_.type(program_.main.results[i]), output.optional));
    }
    const bool is_long = joined(inputs).size() + joined(outputs).size() > kLongestSignature;
    const auto listed = [&](const Texts& items) {
      return is_long && !items.empty() ? "\n  " + joined(items, ",\n  ") + ",\n" : joined(items);
    };
    return fmt::format("fn main({}) -> ({}) {}\n", listed(inputs), listed(outputs),
                       plain_block(program_.main, false));
  }

  const Program& program_;
  std::string weights_file_;
  std::string digest_;
  Spelling names_;
  std::string indent_;

  std::string constants_;
  std::set<ValueId> defined_;
  Weights weights_;
  std::set<std::string> keys_;

  std::map<int, std::string> function_names_;
  std::vector<int> called_;
};

}  // namespace

Printed print_program(const Program& program, const std::string& weights_file,
                      const std::string& digest) {
  return Printer(program, weights_file, digest).print();
}

}  // namespace tenon::formats
