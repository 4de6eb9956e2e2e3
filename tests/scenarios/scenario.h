// What the scenarios share: jobs that run until they are let go, and the outcome that each must
// have.
#pragma once

#include <set>

#include "absl/strings/str_cat.h"
#include "tests/fixture/cloud_call.h"

namespace mgmt::testing {

inline constexpr char kOtherShape[] = "VM.Standard.E4.Flex";
inline constexpr char kRdmaShape[] = "BM.Optimized3.36";
inline constexpr char kOtherImage[] = "ocid1.image.oc1.phx.aaaaaaaaexampleother";

// The queue cpu with the type cpu.
std::string OneQueue(int nodes, Keys type = {}, Keys queue = {});
// A `fallback` list whose only entry is another availability domain.
Keys FallbackToDomain2();
// The queue hpc with the type hpc of kRdmaShape, which falls back to the other domain.
std::string RdmaQueue(int nodes);

// Submits a job that takes whole nodes, and runs until EndJob or CheckCommonOutcome.
std::string SubmitLongJob(const Sandbox& box, Words flags = {});
// Waits until its script has begun for the `run`th time.
void AwaitRun(const Sandbox& box, const std::string& job, int run = 1);
// Both of the above.
std::string StartLongJob(const Sandbox& box, const Words& flags = {});
void EndJob(const Sandbox& box, const std::string& job);
// Runs a job on whole nodes to its end.
std::string RunShortJob(const Sandbox& box, Words flags = {}, absl::Duration limit = kPatience);

// Fails the test unless `read` comes to contain `part`, and returns what it read.
std::string AwaitText(const std::function<std::string()>& read, const std::string& part);
std::string AwaitComment(const Sandbox& box, const std::string& job, const std::string& part);
std::string AwaitReason(const Sandbox& box, const std::string& node, const std::string& part);
// Waits for at least `count` of them, and returns all.
Json AwaitEvents(const Sandbox& box, const std::string& reason, size_t count = 1);
Json AwaitCalls(const Sandbox& box, const std::string& operation, size_t count = 1);
// Waits for exactly `count` live instances.
void AwaitLive(const Sandbox& box, size_t count);

// An entry of `mgmt status`'s parts.
Json PartOf(const Sandbox& box, const std::string& name);
// The values that the objects of an array have at a JSON pointer, such as "/request/shape".
std::multiset<std::string> Each(const Json& objects, const std::string& pointer);
std::set<std::string> Distinct(const Json& objects, const std::string& pointer);
// The objects that have this value there.
Json Where(const Json& objects, const std::string& pointer, const Json& value);

// Until faults are cleared, instances boot but their agents cannot enrol.
void HoldEnrolment(const Sandbox& box);
// The processes whose command line holds `text`, which should name a path of the sandbox.
std::vector<pid_t> ProcessesWith(const std::string& text);

// The nodes of running jobs have the cloud's address in Slurm, in the daemon and in the hosts file.
void CheckAddresses(const Sandbox& box);

// Ends a scenario. Pending jobs are cancelled and faults cleared. Then addresses must be right, the
// other jobs must complete, none but `rerun` may have begun twice, and nothing may be left.
void CheckCommonOutcome(const Sandbox& box, const Words& rerun = {});

}  // namespace mgmt::testing
