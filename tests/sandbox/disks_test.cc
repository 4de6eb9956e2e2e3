#include "sandbox/disks.h"

#include "tests/support/testing.h"

namespace mgmt::sandbox {
namespace {

TEST_CASE("A working directory is shared unless steps are likely to write there") {
  for (const char* folder :
       {"/root/project", "/data", "/etcetera", "/home/ann/project", "/opt/site"}) {
    CHECK(IsUsersFolder(folder));
  }
  for (const char* folder :
       {"/", "/root", "/root/.ssh", "/home/ann", "/etc/slurm", "/usr/bin", "/var/lib"}) {
    CHECK(!IsUsersFolder(folder));
  }
}

TEST_CASE("What the sandbox itself writes to cannot be shared even on request") {
  for (const char* folder : {"/", "/etc", "/etc/munge", "/home", "/run"})
    CHECK(!CanBeShared(folder));
  for (const char* folder : {"/root", "/var/lib/ci"}) CHECK(CanBeShared(folder));
}

}  // namespace
}  // namespace mgmt::sandbox
