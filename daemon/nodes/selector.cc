#include "daemon/nodes/selector.h"

#include <algorithm>
#include <set>

#include "absl/time/clock.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/nodes/fields.h"
#include "daemon/nodes/node_set.h"
#include "reconcilers/cluster/roster.h"

namespace mgmt {
namespace {

absl::Status NothingMatches(const std::vector<FieldCondition>& conditions,
                            const std::vector<NodeSubject>& nodes) {
  for (const FieldCondition& condition : conditions) {
    if (std::ranges::any_of(nodes,
                            [&](const NodeSubject& node) { return condition.HoldsFor(node); })) {
      continue;
    }
    std::set<std::string> values;
    std::string scratch;
    for (const NodeSubject& node : nodes) values.emplace(condition.field->Shown(node, scratch));
    values.erase("");
    return absl::InvalidArgumentError(
        absl::StrCat("no node has ", condition.field->name, "=", OneLine(condition.value, 200),
                     SpellingHint(condition.value, {values.begin(), values.end()})));
  }
  return absl::InvalidArgumentError("no node has all of these values together");
}

absl::StatusOr<std::vector<const v1::Machine*>> SelectByFields(const std::string& fields,
                                                               const View& view,
                                                               const std::string& tenancy) {
  ASSIGN_OR_RETURN(const std::vector<FieldCondition> conditions, ParseConditions(fields));
  for (const FieldCondition& condition : conditions) {
    // It would select every node that lacks the field, and is most likely an unset variable.
    if (condition.value.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(condition.field->name, "= has no value"));
    }
  }
  const Scene scene(view, absl::Now(), tenancy);
  const std::vector<NodeSubject> nodes = AllSubjects(scene);
  std::vector<const v1::Machine*> machines;
  for (const NodeSubject& node : nodes) {
    const auto holds = [&](const FieldCondition& condition) { return condition.HoldsFor(node); };
    if (std::ranges::all_of(conditions, holds)) machines.push_back(&node.machine());
  }
  if (machines.empty()) return NothingMatches(conditions, nodes);
  return machines;
}

absl::StatusOr<std::vector<const v1::Machine*>> SelectByNodeSet(const std::string& hostlist,
                                                                const View& view) {
  ASSIGN_OR_RETURN(NodeSetMatch match, MatchNodeSet(hostlist, v1::NodeQuery::ANY, view));
  if (!match.not_found.empty()) return absl::InvalidArgumentError(match.not_found);
  if (!match.ambiguous.empty()) return absl::InvalidArgumentError(match.ambiguous);
  return std::move(match.machines);
}

}  // namespace

absl::StatusOr<std::vector<const v1::Machine*>> SelectNodes(const v1::NodeSelector& selector,
                                                            const View& view,
                                                            const std::string& tenancy) {
  if (selector.nodes().empty() == selector.fields().empty()) {
    return absl::InvalidArgumentError("select nodes with exactly one of --nodes and --fields");
  }
  ASSIGN_OR_RETURN(std::vector<const v1::Machine*> machines,
                   selector.nodes().empty() ? SelectByFields(selector.fields(), view, tenancy)
                                            : SelectByNodeSet(selector.nodes(), view));
  std::ranges::sort(machines, [](const v1::Machine* a, const v1::Machine* b) {
    if (LabelOf(*a) == LabelOf(*b)) return a->meta().name() < b->meta().name();
    return NaturalLess(LabelOf(*a), LabelOf(*b));
  });
  return machines;
}

}  // namespace mgmt
