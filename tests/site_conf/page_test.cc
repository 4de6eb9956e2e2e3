// Holds docs/puppet-slurm.md to the schema, and to the module's own list.
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "providers/slurm/site/parameters.h"
#include "tests/site_conf/helpers.h"

namespace mgmt::config {
namespace {

// The rest of each parameter's row, by the names in its first cell.
using PageRows = std::map<std::string, std::string>;

// By the first quoted word of their "## " heading. Those that are not taken are under "refused".
std::map<std::string, PageRows> RowsOfPage() {
  std::map<std::string, PageRows> rows;
  const std::string page = Must(ReadFile(MGMT_SOURCE_DIR "/docs/puppet-slurm.md"));
  std::string part;
  for (const absl::string_view line : absl::StrSplit(page, '\n')) {
    if (absl::StartsWith(line, "## ")) {
      const std::vector<std::string> pieces = absl::StrSplit(line, '`');
      part = pieces.size() > 1 ? pieces[1] : "refused";
    }
    if (!absl::StartsWith(line, "| `")) continue;
    const std::vector<std::string> cells = absl::StrSplit(line, '|');
    const std::vector<std::string> pieces = absl::StrSplit(cells[1], '`');
    for (size_t i = 1; i < pieces.size(); i += 2) {
      CAPTURE(part, pieces[i]);
      CHECK(rows[part].emplace(pieces[i], cells.at(2)).second);
    }
  }
  return rows;
}

std::set<std::string> NamesIn(const PageRows& rows) {
  std::set<std::string> names;
  for (const auto& [name, text] : rows) names.insert(name);
  return names;
}

TEST_CASE("the page lists just the schema's parameters and those that are refused") {
  std::map<std::string, PageRows> rows = RowsOfPage();
  using Spec = v1::SlurmSpec;
  const std::pair<const char*, const google::protobuf::Descriptor*> types[] = {
      {"slurm", Spec::descriptor()},
      {"slurm::conf", Spec::Conf::descriptor()},
      {"slurm::down_node", Spec::DownNodes::descriptor()},
      {"slurm::gres", Spec::Gres::descriptor()},
      {"slurm::job_container", Spec::JobContainer::descriptor()},
      {"slurm::namespace::node_conf", Spec::NamespaceNodes::descriptor()},
      {"Slurm::Namespace::Options", Spec::NamespaceOptions::descriptor()},
      {"slurm::node", Spec::Node::descriptor()},
      {"slurm::nodeset", Spec::NodeSet::descriptor()},
      {"slurm::partition", Spec::Partition::descriptor()},
      {"slurm::spank", Spec::Spank::descriptor()},
      {"slurm::switch", Spec::Switch::descriptor()}};
  CHECK(std::ssize(types) == Spec::descriptor()->nested_type_count() + 1);
  for (const auto& [part, type] : types) {
    std::set<std::string> names;
    for (int i = 0; i < type->field_count(); ++i) names.insert(type->field(i)->name());
    names.erase("key");
    if (slurm::FindLeftOut(type, "template")) names.insert("template");
    CHECK(NamesIn(rows[part]) == names);
  }
  std::set<std::string> refused;
  for (const slurm::LeftOutParameter& parameter : slurm::LeftOutParameters()) {
    refused.insert(parameter.name);
    if (parameter.fate != slurm::LeftOutParameter::kAccounting) continue;
    CHECK(v1::AccountingSpec::descriptor()->FindFieldByName(parameter.name) != nullptr);
  }
  CHECK(NamesIn(rows["refused"]) == refused);
  for (const slurm::BoundParameter& bound : slurm::BoundParameters()) {
    CHECK_CONTAINS(rows["slurm"][bound.field->name()], bound.key->name);
  }
}

TEST_CASE("the page accounts for every parameter in the module's reference") {
  const auto path = testing::Recorded("../../spec/puppet-slurm.txt");
  if (!path) return;
  std::map<std::string, PageRows> rows = RowsOfPage();
  rows["slurm"].merge(rows["refused"]);
  const std::string reference = Must(ReadFile(*path));
  std::string part;
  int count = 0;
  for (absl::string_view line : absl::StrSplit(reference, '\n', absl::SkipEmpty())) {
    if (absl::ConsumePrefix(&line, "The following parameters are available in the ")) {
      part = std::string(line.substr(0, line.find(' ')));
    } else if (!absl::ConsumePrefix(&line, "\u2022 ")) {
      part.clear();
    } else if (!part.empty()) {
      CAPTURE(part, line);
      CHECK(rows[part].contains(std::string(line)));
      ++count;
    }
  }
  CHECK(count > 280);
}

}  // namespace
}  // namespace mgmt::config
