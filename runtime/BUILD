load("//tools/build:rules.bzl", "tenon_library")

package(default_visibility = [
    "//runtime:__subpackages__",
    "//sdk:__subpackages__",
    "//tests:__subpackages__",
])

# One side of the plugin ABI: graphs, backends, memory, and the evaluator that folds constants.
tenon_library(
    name = "host",
    srcs = [
        "backend.cc",
        "custom_operation.cc",
        "datum.cc",
        "environment.cc",
        "memory.cc",
        "offer.cc",
        "queues.cc",
    ],
    hdrs = [
        "backend.h",
        "custom_operation.h",
        "datum.h",
        "environment.h",
        "launch.h",
        "memory.h",
        "offer.h",
        "queues.h",
    ],
    deps = [
        "//compiler/ir",
        "//compiler/ops",
        "//effects",
        "//ffi",
        "//plugins",
    ],
)

# Models and sessions: placement, planning, and running a plan.
tenon_library(
    name = "runtime",
    srcs = [
        "actions.cc",
        "actions.h",
        "arena.cc",
        "arena.h",
        "boundary.cc",
        "boundary.h",
        "cell.cc",
        "cell.h",
        "control.cc",
        "frame.cc",
        "frame.h",
        "lists.cc",
        "lowering.cc",
        "lowering.h",
        "machine.cc",
        "machine.h",
        "model.cc",
        "placement.cc",
        "placement.h",
        "plan.cc",
        "plan.h",
        "ref.cc",
        "refs.cc",
        "schedule.cc",
        "schedule.h",
        "session.cc",
        "views.cc",
    ],
    hdrs = [
        "model.h",
        "ref.h",
        "session.h",
    ],
    deps = [
        ":host",
        "//compiler/passes",
    ],
)
