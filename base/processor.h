// Kinds of processor, named as `uname -m` names them.
#pragma once

#include <sys/utsname.h>

#include <string>

namespace mgmt {

inline constexpr char kArmProcessor[] = "aarch64";
inline constexpr char kX86Processor[] = "x86_64";

inline std::string OwnProcessor() {
  utsname host{};
  uname(&host);
  return host.machine;
}

// Where the build of this host's `program` for a processor is kept.
inline std::string ProgramPathFor(const std::string& program, const std::string& processor) {
  return processor == OwnProcessor() ? program : program + "-" + processor;
}

}  // namespace mgmt
