// A HostPlan, indexed.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agent/steps/journal.h"
#include "mgmt/v1/host.pb.h"

namespace mgmt::agent::steps {

// A path, and the name of a block in that file or nothing.
using FileKey = std::pair<std::string, std::string>;

struct Step {
  Step(const v1::HostStep& declared, const Journal& journal);

  const std::string& name() const { return spec->name(); }

  const v1::HostStep* spec;
  // What a success stands for, which leaves out its name and its time limit.
  std::string actions_digest;
  // What a failure stands for.
  std::string whole_digest;
  std::set<FileKey> files;
  // The number of the first plan that had it as it is.
  int64_t since = 0;
};

class Plan {
 public:
  // `earlier` may be null.
  Plan(v1::HostPlan spec, const Journal& journal, const Plan* earlier);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const v1::HostPlan& spec() const { return spec_; }
  // In the order of running, which has those in the background last.
  const std::vector<Step>& steps() const { return steps_; }
  // These give null when there is none.
  const Step* Find(const std::string& name) const;
  const Step* LastWith(const FileKey& file) const;

 private:
  const v1::HostPlan spec_;
  const int64_t number_;
  std::vector<Step> steps_;
  std::map<std::string, const Step*> by_name_;
  std::map<FileKey, const Step*> by_file_;
};

}  // namespace mgmt::agent::steps
