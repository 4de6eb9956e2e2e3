// The results of one task on many nodes, with identical ones together.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "mgmt/v1/remote.pb.h"

namespace mgmt::client {

class NodeResults {
 public:
  void Add(const v1::RunOnNodesResponse& response);
  // Counts the nodes that have no result yet as not having answered.
  void GiveUp(const std::string& why);

  // Whether the daemon has said which nodes it chose.
  bool begun() const { return total_ > 0; }
  std::vector<std::string> awaited() const { return {awaited_.begin(), awaited_.end()}; }

  void Print(bool json) const;
  // An error that names the nodes unless the task succeeded on all.
  absl::Status Verdict() const;

 private:
  struct Group {
    v1::NodeTaskResult result;
    std::vector<std::string> nodes;
  };
  void Add(const std::string& node, v1::NodeTaskResult result);
  // Successes first, and then by their first node.
  std::vector<Group> Ordered() const;

  size_t total_ = 0;
  // An ending node and its successor share a name.
  std::multiset<std::string> awaited_;
  // By the result's digest.
  std::map<std::string, Group> groups_;
};

}  // namespace mgmt::client
