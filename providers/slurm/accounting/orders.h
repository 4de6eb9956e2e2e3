// The commands that carry out steps and removals. No I/O.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "providers/slurm/accounting/live.h"

namespace mgmt::slurm::accounting {

// One run of sacctmgr or scontrol.
struct Order {
  std::vector<std::string> argv;
  std::vector<Id> ids;
  // Whether it can run beside the orders next to it.
  bool independent = false;
  // Whether it must run if the order before it did.
  bool follows = false;
};

// Makes the entry with the properties that its command takes. The others need a further step.
Order CreationOrder(const Step& step);

// The input of a `sacctmgr load` that makes these accounts and users, which are all of one cluster.
std::string LoadFile(const std::vector<Step>& steps, const std::set<std::string>& known_users);

// Entries that get the same values share an order, unless they are `troubled`.
std::vector<Order> ChangeOrders(const std::vector<Step>& steps, const Entries& live,
                                const std::set<Id>& troubled);

std::vector<Order> RemovalOrders(const std::set<Id>& ids, const Entries& live,
                                 const std::set<Id>& troubled);

}  // namespace mgmt::slurm::accounting
