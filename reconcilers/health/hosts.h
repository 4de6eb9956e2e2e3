// What is remembered of physical hosts.
#pragma once

#include <string>

#include "reconcilers/context.h"

namespace mgmt {

// The name of its HostRecord.
std::string HostNameOf(const v1::Machine& machine);
// Empty where there is none.
const v1::HostRecord& HostOf(const v1::Machine& machine, const View& view);

// A host's record while one decision adds to it. It is stored when this ends.
class HostEdit {
 public:
  HostEdit(const v1::Machine& machine, Context& context) : machine_(machine), context_(context) {}
  HostEdit(const HostEdit&) = delete;
  HostEdit& operator=(const HostEdit&) = delete;
  ~HostEdit();

  // With what has been added.
  const v1::HostRecord& record() const;

  void AddTenure() { Edit(); }
  void AddIncident(const v1::Finding& fault, v1::Remedy remedy);
  void AddMeasurement(v1::HostRecord::Measurement measurement);
  void MarkReportedBad();

 private:
  v1::HostRecord& Edit();

  const v1::Machine& machine_;
  Context& context_;
  std::optional<v1::HostRecord> edited_;
};

}  // namespace mgmt
