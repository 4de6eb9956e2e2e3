// ImportSlurmConf of import.h.
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/config/import/filling.h"
#include "daemon/config/import/from_lines.h"
#include "daemon/config/import/import.h"
#include "daemon/config/site_check.h"
#include "daemon/config/slurm/values.h"
#include "providers/slurm/site/old_spellings.h"
#include "providers/slurm/site/references.h"

namespace mgmt::config {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFilesWithoutParameters[] = {"acct_gather.conf", "burst_buffer.conf",
                                                   "helpers.conf",     "mpi.conf",
                                                   "namespace.yaml",   "topology.yaml"};

std::vector<std::string> WordsBeforeComment(absl::string_view line) {
  return absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"),
                        absl::SkipEmpty());
}

// Empty for a pair that the cluster file can hold.
std::string WhyNotCarried(slurm::KeyTable table, const slurm::ConfPair& pair) {
  if (pair.key == nullptr) return slurm::WhyNoKey(table, pair.name);
  return IsUtf8(pair.value) ? InlineSecretFault(pair) : "its value is not UTF-8";
}

class ConfImporter {
 public:
  explicit ConfImporter(const ConfImport& request)
      : request_(request), managed_dir_(request.managed_dir), site_(request.declared) {}

  absl::StatusOr<Imported> Run() && {
    RETURN_IF_ERROR(FindManagedDir());
    if (!site_.slurm().manage_slurm_conf()) RETURN_IF_ERROR(TakeSlurmConf());
    site_.mutable_slurm()->set_manage_slurm_conf(true);
    const slurm::SectionLines declared = slurm::LinesOf(request_.declared);
    for (const slurm::FileKind& kind : slurm::FileKinds()) {
      if (declared.Find(kind.name) == nullptr) Try(kind.name, [&] { return TakeLines(kind); });
    }
    if (site_.slurm().spank_plugins().empty()) Try("plugstack.conf", [&] { return TakePlugins(); });
    for (const std::string plugin : slurm::kLuaPlugins) {
      Try(plugin + ".lua", [&] { return TakeLua(plugin); });
    }
    for (const char* name : kFilesWithoutParameters) {
      Try(name, [] { return absl::UnimplementedError("it is not imported"); });
    }
    Imported imported{.notes = std::move(notes_), .losses = std::move(losses_)};
    *imported.file.mutable_slurm() = site_.slurm();
    return imported;
  }

 private:
  std::string Beside(const std::string& name) const {
    return fs::path(request_.path).replace_filename(name);
  }

  // A copy from another controller names that one's folder. A site may also have a mgmt.conf of its
  // own, such as for management nodes.
  absl::Status FindManagedDir() {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(request_.path, kLargestSourcesInAll));
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      const std::vector<std::string> words = WordsBeforeComment(line);
      if (words.size() != 2 || !absl::EqualsIgnoreCase(words[0], "include")) continue;
      const fs::path included = Beside(words[1]);
      std::error_code error;
      if (included.filename() != "mgmt.conf" ||
          fs::weakly_canonical(included, error) ==
              fs::weakly_canonical(request_.managed_dir + "/mgmt.conf", error)) {
        continue;
      }
      const absl::StatusOr<std::string> content = ReadFile(included, kLargestSourcesInAll);
      const bool is_missing = absl::IsNotFound(content.status());
      if (!is_missing && !content.value_or("").starts_with("# Written by mgmtd")) continue;
      managed_dir_ = included.parent_path();
      losses_.push_back(
          OneLine(absl::StrCat(included.string(), " is left out: ",
                               is_missing ? "it is not on this host"
                                          : "another mgmtd wrote it; see its `mgmt export`")));
    }
    return absl::OkStatus();
  }

  // A file is declared whole or not at all, so one that fails stays as it is.
  void Try(const std::string& name, const std::function<absl::Status()>& take) {
    std::error_code error;
    const fs::path path = fs::canonical(Beside(name), error);
    if (error || path.parent_path() == fs::weakly_canonical(managed_dir_, error)) return;
    const v1::Site before = site_;
    const absl::Status taken = take();
    if (taken.ok()) return;
    site_ = before;
    notes_.push_back(
        OneLine(absl::StrCat(Beside(name), " stays yours to keep: ", taken.message())));
  }

  absl::Status TakeSlurmConf() {
    ASSIGN_OR_RETURN(const slurm::SiteConf conf,
                     slurm::ReadSiteConf(request_.path, managed_dir_ + "/mgmt.conf"));
    const slurm::FileKind& kind = slurm::FileKinds()[0];
    slurm::DeclaredLines file{kind.name, kind.table};
    file.Read(conf.statements);
    slurm::ModernizeSlurmConf(file, request_.version, notes_);
    for (slurm::DeclaredLine& line : file.lines) LeaveOutWhatIsNotCarried(line);
    std::erase_if(file.lines, [](const slurm::DeclaredLine& line) { return line.pairs.empty(); });
    if (file.lines.empty()) {
      return absl::InvalidArgumentError(request_.path + " has no setting of slurm.conf");
    }
    return DeclareLines(kind, file, site_);
  }

  void LeaveOutWhatIsNotCarried(slurm::DeclaredLine& line) {
    std::vector<slurm::ConfPair> kept;
    for (slurm::ConfPair& pair : line.pairs) {
      const bool is_ours = request_.has_queues && line.table == slurm::KeyTable::kSlurm &&
                           slurm::IsForQueuesAlone(pair);
      const std::string why =
          is_ours ? "mgmtd does the power saving for its queues" : WhyNotCarried(line.table, pair);
      if (why.empty()) {
        kept.push_back(std::move(pair));
        continue;
      }
      losses_.push_back(
          OneLine(absl::StrCat(pair.origin.Text(), ": ", pair.name, " is left out: ", why)));
      // Attributes mean nothing without the name that they follow.
      if (kept.empty()) break;
    }
    line.pairs = std::move(kept);
  }

  absl::Status TakeLines(const slurm::FileKind& kind) {
    const auto conf = slurm::ReadSiteConf(Beside(kind.name), managed_dir_ + "/gres.conf");
    const bool is_dbd = kind.table == slurm::KeyTable::kDbd;
    if (is_dbd && !conf.ok()) {
      // The error may quote the password.
      return absl::InvalidArgumentError("mgmtd may not read it, or it is not made of Key=Value");
    }
    RETURN_IF_ERROR(conf.status());
    slurm::DeclaredLines file{kind.name, kind.table};
    file.Read(conf->statements);
    const std::string password = is_dbd ? file.Value("StoragePass") : "";
    if (is_dbd) file.Set("StoragePass", {}, {});
    for (const slurm::DeclaredLine& line : file.lines) {
      for (const slurm::ConfPair& pair : line.pairs) {
        const std::string why = WhyNotCarried(line.table, pair);
        if (why.empty()) continue;
        return slurm::SpecFault{pair.origin, is_dbd ? why : pair.name + ": " + why}.ToStatus();
      }
    }
    if (is_dbd && site_.slurm().has_slurmdbd()) return absl::UnknownError("`slurmdbd` is false");
    RETURN_IF_ERROR(DeclareLines(kind, file, site_));
    if (password.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::string note,
                     KeepSecret(request_.secrets_dir, "slurmdbd_storage_pass_file", password,
                                *site_.mutable_slurm()));
    notes_.push_back(note);
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> ReadTextBeside(const std::string& name) const {
    ASSIGN_OR_RETURN(std::string text, ReadFile(Beside(name), kMaxFileBytes / 4));
    if (!IsUtf8(text)) return absl::InvalidArgumentError("it is not UTF-8");
    return text;
  }

  absl::Status TakePlugins() {
    ASSIGN_OR_RETURN(const std::string text, ReadTextBeside("plugstack.conf"));
    std::map<std::string, int> uses;
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      const std::vector<std::string> words = WordsBeforeComment(line);
      if (words.empty()) continue;
      if (words.size() < 2 || (words[0] != "required" && words[0] != "optional")) {
        return absl::InvalidArgumentError("no parameter stands for " + Quote(line));
      }
      const std::string name = fs::path(words[1]).stem();
      v1::SlurmSpec::Spank& plugin = *site_.mutable_slurm()->add_spank_plugins();
      plugin.set_key(++uses[name] == 1 ? name : absl::StrCat(name, "-", uses[name]));
      if (words[1] != plugin.key() + ".so") plugin.set_plugin(words[1]);
      if (words[0] == "required") plugin.set_required(true);
      plugin.mutable_arguments()->Add(words.begin() + 2, words.end());
    }
    return absl::OkStatus();
  }

  absl::Status TakeLua(const std::string& plugin) {
    for (const char* ending : {"_lua_source", "_lua_content"}) {
      if (!slurm::TextOf(site_.slurm(), plugin + ending).empty()) return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const std::string text, ReadTextBeside(plugin + ".lua"));
    FillField(*site_.mutable_slurm(), slurm::Parameter(plugin + "_lua_content"), {text});
    return absl::OkStatus();
  }

  const ConfImport& request_;
  std::string managed_dir_;
  v1::Site site_;
  std::vector<std::string> notes_;
  std::vector<std::string> losses_;
};

}  // namespace

absl::StatusOr<Imported> ImportSlurmConf(const ConfImport& request) {
  return ConfImporter(request).Run();
}

}  // namespace mgmt::config
