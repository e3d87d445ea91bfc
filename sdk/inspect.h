// What the command line shows of a model's insides. Not a public interface.
#pragma once

#include <string>

#include "compiler/ir/builder.h"
#include "tenon/plugins/loader.h"
#include "tenon/tenon.h"

namespace tenon::runtime {
class Model;
class Session;
}  // namespace tenon::runtime

namespace tenon::inspect {

// The plugins that `load` finds with these options, and what it then lends to the compiler.
plugins::Discovery discover(const Options& options);
compiler::Environment environment(const Options& options);

enum class Stage {
  kRead,       // As the reader gives it.
  kStateful,   // With the state pairs turned into refs: what a Model keeps.
  kOptimised,  // As the runtime is given it.
};

// Takes a file through the compiler, and places nothing. Throws, like the two below, for a model
// that cannot be compiled until its inputs are seen.
compiler::Program program(const std::string& path, const Options& options, Stage stage);

// The program at Stage::kStateful.
const compiler::Program& program(const Model& model);

// For placement and the memory plan.
const runtime::Model& compiled(const Model& model);

// For profiles. Every model has one after its first run.
runtime::Session& running(Session& session);

// Compiles a program that is already in memory.
Model compile(compiler::Program program, const Options& options);

}  // namespace tenon::inspect
