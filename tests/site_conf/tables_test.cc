// What holds for every key and parameter in the tables.
#include <random>

#include "absl/strings/str_split.h"
#include "base/process.h"
#include "daemon/config/import/filling.h"
#include "daemon/config/slurm/values.h"
#include "providers/slurm/site/parameters.h"
#include "providers/slurm/site/section_lines.h"
#include "tests/site_conf/every_parameter.h"
#include "tests/site_conf/helpers.h"

namespace mgmt::config {
namespace {

using slurm::KeyTable;

// Values of every kind, from which each key takes those that its rule allows.
constexpr const char* kSampleValues[] = {
    "yes",  "NO",       "2",     "17",         "INFINITE", "98.5",        "1-12:00",
    "/a/b", "/dev/x%n", "a,b=1", "word",       "FORCE:2",  "6001-6009",   "12months",
    "none", "n[1-3]",   "a b",   "a # b \\ c", "x=",       "caf\xc3\xa9", ""};

std::string RandomValue(const slurm::SlurmKey& key, std::mt19937& random) {
  std::vector<std::string> values = absl::StrSplit(key.rule.allowed, ' ');
  values.insert(values.end(), std::begin(kSampleValues), std::end(kSampleValues));
  std::ranges::shuffle(values, random);
  for (const std::string& value : values) {
    size_t hosts = 0;
    const bool is_pattern =
        value == key.rule.allowed && key.rule.kind == slurm::ValueRule::kPattern;
    // An override reads "x=" as an option without a value.
    if (is_pattern || (value == "x=" && key.rule.kind != slurm::ValueRule::kText)) continue;
    if (!value.empty() && SlurmValueFault(key.rule, value, hosts).empty()) return value;
  }
  FAIL("no sample fits " << key.name);
  return "";
}

bool IsIn(const slurm::SlurmKey& key, slurm::Version version) {
  return version >= key.since && version < key.until;
}

v1::Site RandomSite(std::mt19937& random) {
  v1::Site site;
  v1::SlurmSpec& spec = *site.mutable_slurm();
  spec.set_cluster_name("a");
  spec.add_slurmctld_host("head");
  for (const slurm::FileKind& kind : slurm::FileKinds()) {
    for (const slurm::SlurmKey& key : slurm::KeysIn(kind.table)) {
      if (random() % 6 != 0 || !IsIn(key, kNewSlurm) || key.name.ends_with("Pass")) continue;
      std::vector<std::string> items = {RandomValue(key, random)};
      if (key.may_repeat()) items.push_back(RandomValue(key, random));
      AddOverride(spec, kind, key.name, items);
    }
  }
  for (const slurm::BoundParameter& bound : slurm::BoundParameters()) {
    if (random() % 3 == 0) FillField(spec, bound.field, {RandomValue(*bound.key, random)});
  }
  for (const slurm::LineKind& kind : slurm::LineKinds()) {
    for (unsigned count = random() % 4; count > 0; --count) {
      auto& entry = *spec.GetReflection()->AddMessage(&spec, slurm::Parameter(kind.parameter));
      for (int i = 0; i < entry.GetDescriptor()->field_count(); ++i) {
        const slurm::SpecField* field = entry.GetDescriptor()->field(i);
        const slurm::SlurmKey* key = slurm::AttributeOf(kind.table, field);
        // Lines of job_container.conf without a node would be one entry.
        const bool needed = kind.table == KeyTable::kJobContainer && i == 1 && count > 1;
        if (i == 0) FillField(entry, field, {absl::StrCat("e", random() % 1000, "x", count)});
        if (key && (needed || random() % 2)) FillField(entry, field, {RandomValue(*key, random)});
      }
    }
  }
  return site;
}

TEST_CASE("whatever is rendered imports to a section that renders the same") {
  for (unsigned seed = 1; seed <= 40; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const TempDir dir;
    const FileTexts first = Rendered(RandomSite(random), kNewSlurm, "", dir.path());
    const Imported imported = ImportedFrom(dir, first, kNewSlurm);
    CHECK(imported.notes.empty());
    v1::Site site;
    *site.mutable_slurm() = imported.file.slurm();
    const FileTexts second = Rendered(site, kNewSlurm, "", dir.path());
    REQUIRE(second.size() == first.size());
    for (const auto& [name, text] : first) CHECK(Meaning(second.at(name)) == Meaning(text));
  }
}

TEST_CASE("the sample file uses every parameter that is a key of Slurm's") {
  const TempDir dir;
  const v1::SlurmSpec spec = Accepted(testing::EveryParameter(dir.path(), "25.11")).site.slurm();
  for (const slurm::BoundParameter& bound : slurm::BoundParameters()) {
    CAPTURE(bound.field->name());
    CHECK_FALSE(slurm::TextsOf(spec, bound.field).empty());
  }
  for (const slurm::LineKind& kind : slurm::LineKinds()) {
    const auto entries = slurm::EntriesInOrder(spec, kind.parameter, 0);
    const google::protobuf::Descriptor& type = *slurm::Parameter(kind.parameter)->message_type();
    for (int i = 1; i < type.field_count(); ++i) {
      const std::string& name = type.field(i)->name();
      CAPTURE(kind.parameter, name);
      CHECK((slurm::AttributeOf(kind.table, type.field(i)) || name == "order" || name == "target"));
      CHECK(
          std::ranges::any_of(entries, [&](auto* e) { return !slurm::TextOf(*e, name).empty(); }));
    }
  }
}

TEST_CASE("the installed Slurm knows just the keys that the table gives its version") {
  const slurm::Version version = Must(slurm::Commands({}).ReadVersion());
  const TempDir dir;
  const auto parses = [&](const std::string& lines) {
    Must(WriteFile(dir / "slurm.conf", "ClusterName=a\nSlurmctldHost=localhost\n" + lines));
    const Output output = Must(Run({.argv = {"scontrol", "show", "hostnames", "a"},
                                    .env = {{"SLURM_CONF", dir / "slurm.conf"}}}));
    INFO(output.err);
    return !absl::StrContains(output.err, "Parse error") &&
           !absl::StrContains(output.err, "Parsing error");
  };
  std::mt19937 random(1);
  for (const auto& [table, start] :
       {std::pair(KeyTable::kSlurm, ""), std::pair(KeyTable::kNode, "NodeName=a "),
        std::pair(KeyTable::kPartition, "PartitionName=a ")}) {
    std::string known;
    for (const slurm::SlurmKey& key : slurm::KeysIn(table)) {
      if (key.name == "NodeName" || key.name == "PartitionName") continue;
      const std::string line =
          absl::StrCat(start, key.name, "=", slurm::ConfSpelling(RandomValue(key, random)), "\n");
      CAPTURE(line);
      if (IsIn(key, version)) {
        known += line;
      } else {
        CHECK_FALSE(parses(line));
      }
    }
    CAPTURE(known);
    CHECK(parses(known));
  }
}

}  // namespace
}  // namespace mgmt::config
