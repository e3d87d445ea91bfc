#pragma once

namespace tenon::runtime {

// Who keeps a program's state, which decides how freely it may be laid out.
enum class StateUse {
  kSessions,  // Sessions of this one program. They may share pages and step together.
  kLent,      // The caller, who lends refs to each run.
  kHandedOn,  // Sessions that move between programs, so it lies in one buffer on the host.
};

}  // namespace tenon::runtime
