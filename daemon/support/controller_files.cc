#include "daemon/support/controller_files.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "google/protobuf/util/json_util.h"
#include "providers/slurm/node_files.h"

namespace mgmt {
namespace {

// Neither slurmdbd.conf, which has the database's password, nor any script.
constexpr const char* kBundledSlurmFiles[] = {"slurm.conf",     "cgroup.conf",       "gres.conf",
                                              "topology.conf",  "topology.yaml",     "mpi.conf",
                                              "plugstack.conf", "job_container.conf"};

}  // namespace

v1::NodeFiles DescribeController(const v1::Settings& settings) {
  v1::NodeFiles files;
  const auto add = [&](const std::string& name, const absl::StatusOr<std::string>& content) {
    v1::NodeFiles::File& file = *files.add_files();
    file.set_name(name);
    file.set_content(content.ok() ? *content : absl::StrCat(content.status().message(), "\n"));
  };
  std::string json;
  google::protobuf::util::JsonPrintOptions spelling;
  spelling.preserve_proto_field_names = true;
  if (google::protobuf::util::MessageToJsonString(settings, &json, spelling).ok()) {
    add("settings.json", json);
  }
  add("mgmtd-version.txt", std::string(MGMT_VERSION "\n"));
  const v1::SlurmSettings& site = settings.slurm();
  if (site.has_enabled() && !site.enabled()) return files;
  add("slurm-version.txt",
      RunChecked({.argv = {std::filesystem::path(site.bin_dir()) / "scontrol", "--version"},
                  .env = {{"SLURM_CONF", site.conf()}},
                  .timeout = absl::Seconds(10)}));
  for (const std::string name : kBundledSlurmFiles) {
    const std::string path =
        name == "slurm.conf" ? site.conf()
                             : std::filesystem::path(site.conf()).replace_filename(name).string();
    std::error_code absent;
    if (std::filesystem::exists(path, absent)) add(name, slurm::ReadSibling(path, {}));
  }
  return files;
}

}  // namespace mgmt
