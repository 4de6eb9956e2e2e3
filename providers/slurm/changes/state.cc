#include "providers/slurm/changes/state.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "providers/slurm/gres_file.h"
#include "providers/slurm/include_file.h"
#include "providers/slurm/node_files.h"

namespace mgmt::slurm::changes {
namespace {

constexpr absl::string_view kDeclaredStart = "\n# From the section `slurm`.\n";
constexpr absl::string_view kDeclaredEnd = "# End of the section `slurm`.\n";

// From where and to where the declared lines go. Both are zero when there are none.
std::pair<size_t, size_t> DeclaredPart(absl::string_view include) {
  const size_t start = include.find(kDeclaredStart);
  const size_t end = include.find(kDeclaredEnd, start);
  if (end == include.npos) return {0, 0};
  return {start, end + kDeclaredEnd.size()};
}

}  // namespace

void State::FillOverlay() {
  for (const auto& [path, file] : files) {
    if (!file.link().empty()) {
      overlay.Link(path, file.link());
    } else {
      overlay.Put(path, file.absent() ? std::nullopt : std::optional(file.content()));
    }
  }
}

void State::SetGenerated(std::vector<Statement> statements, const ManagedDir& folder) {
  generated = std::move(statements);
  overlay.Put(folder.gres_path(), RenderGres(generated));
  merged = Merge(base, generated);
}

void State::Read(const std::string& slurm_conf, const ManagedDir& folder) {
  FillOverlay();
  const auto parse = [&](const std::string& text) {
    auto statements = ParseStatements(folder.include_path(), text);
    damage.Update(statements.status());
    return std::move(statements).value_or(std::vector<Statement>());
  };
  absl::StatusOr<SiteConf> site = ReadSiteConf(slurm_conf, folder.include_path(), overlay);
  damage.Update(site.status());
  const auto [start, end] = DeclaredPart(include);
  base = Merge(std::move(site).value_or(SiteConf{.path = slurm_conf}),
               parse(include.substr(start, end - start)));
  SetGenerated(parse(WithoutDeclared(include)), folder);
}

std::string WithDeclared(const std::vector<Statement>& declared, const std::string& generated) {
  if (declared.empty()) return generated;
  return absl::StrCat(kIncludeHeader, kDeclaredStart, Flatten({.statements = declared}),
                      kDeclaredEnd, absl::StripPrefix(generated, kIncludeHeader));
}

std::string WithoutDeclared(const std::string& include) {
  const auto [start, end] = DeclaredPart(include);
  return include.substr(0, start) + include.substr(end);
}

}  // namespace mgmt::slurm::changes
