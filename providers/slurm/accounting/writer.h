// Writes to slurmdbd and slurmctld. Their programs do not say reliably whether that worked, so the
// caller reads back, and only then asks what they had to say.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "providers/slurm/accounting/orders.h"
#include "providers/slurm/commands.h"

namespace mgmt::slurm::accounting {

// An error means that a program could not be run to its end.
class Writer {
 public:
  explicit Writer(const Commands& commands) : commands_(commands) {}

  absl::Status Write(const std::vector<Step>& steps, const Live& live);
  absl::Status Remove(const std::set<Id>& ids, const Live& live);

  // The last objection to the entry, or empty.
  std::string ComplaintAbout(const Id& id) const;

 private:
  // Those with a complaint, which from then on get orders of their own.
  std::set<Id> Troubled() const;
  absl::Status Run(const std::vector<Order>& orders);
  absl::Status Note(const Order& order, const absl::StatusOr<Output>& output);
  absl::Status CreateAssociations(std::vector<Step> steps);
  // Halves a batch that is refused, down to the entry at fault.
  absl::Status Load(const std::vector<Step>& steps);
  // Whether the step can work. If not, it gets a complaint.
  bool Admit(const Step& step, const Live& live, const std::set<Id>& coming);

  const Commands& commands_;
  std::map<Id, std::string> complaints_;
  std::set<std::string> known_users_;
  // Of single entries, in this Write or Remove.
  int refusals_ = 0;
};

// Why the step names a resource that the database lacks. Empty when it does not.
std::string UnknownTresIn(const Step& step, const Live& live);

}  // namespace mgmt::slurm::accounting
