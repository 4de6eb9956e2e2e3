#include "tests/users/people_rig.h"

#include "base/process.h"

namespace mgmt::testing {

bool HasProgram(const std::string& name) {
  if (RunChecked({.argv = {"sh", "-c", "command -v \"$0\"", name}}).ok()) return true;
  WARN("skipped: a check needs " << name);
  return false;
}

}  // namespace mgmt::testing
