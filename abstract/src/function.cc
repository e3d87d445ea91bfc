#include "tenon/abstract/function.h"

#include <algorithm>

#include "abstract/src/hash.h"
#include "abstract/src/structure.h"
#include "tenon/abstract/lattice.h"

namespace tenon::abstract {

size_t ArgumentsHash::operator()(const Arguments& arguments) const {
  size_t hash = arguments.size();
  for (const Value& argument : arguments) hash = internal::mix(hash, argument.hash());
  return hash;
}

const Value& Overloaded::select(const Arguments& arguments) const {
  for (const Case& entry : cases) {
    if (std::equal(arguments.begin(), arguments.end(), entry.parameters.begin(),
                   entry.parameters.end(), less_equal)) {
      return entry.function;
    }
  }
  std::string message = name + " does not take " + Value(Tuple{arguments}).str();
  for (const Case& entry : cases) message += "\n  it takes " + Value(Tuple{entry.parameters}).str();
  throw Error(message);
}

void for_each_function(const Value& value, const std::function<void(const Function&)>& visit) {
  for (const Value& member : internal::members_of(value)) visit(member.as<Function>());
}

const Function& unique_function(const Value& value) {
  if (value.is<FunctionSet>()) throw Error("expected one function, and got " + value.describe());
  return value.as<Function>();
}

}  // namespace tenon::abstract
