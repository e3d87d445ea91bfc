#pragma once

#include "compiler/ir/operation.h"
#include "tenon/plugins/abi.h"

namespace tenon::runtime {

// A plugin's operation as the compiler sees it. Like the plugin, it lives as long as the process.
const compiler::Operation& custom_operation(const TenonOperation& declared);

}  // namespace tenon::runtime
