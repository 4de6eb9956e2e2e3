#include "providers/slurm/roles/database.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "providers/slurm/roles/scripts.h"

namespace mgmt::slurm::roles {
namespace {

std::string SqlText(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", "''"}}) + "'";
}

std::string SqlName(const std::string& name) {
  return "`" + absl::StrReplaceAll(name, {{"`", "``"}}) + "`";
}

std::string DatabaseSql(const Target& target, const std::string& password) {
  const v1::SlurmSpec& spec = target.spec();
  const auto setting = [&](const char* key, const std::string& declared, const char* usual) {
    return Or(target.dbd_conf(key), Or(declared, usual));
  };
  const std::string name = setting("StorageLoc", spec.slurmdbd_storage_loc(), "slurm_acct_db");
  const std::string user = setting("StorageUser", spec.slurmdbd_storage_user(), "slurmdbd");
  std::string sql = absl::StrCat(
      "SET NAMES utf8mb4, sql_mode = 'NO_BACKSLASH_ESCAPES';\nCREATE DATABASE IF NOT EXISTS ",
      SqlName(name));
  if (!spec.slurmdbd_db_charset().empty()) {
    absl::StrAppend(&sql, " CHARACTER SET ", SqlText(spec.slurmdbd_db_charset()));
  }
  if (!spec.slurmdbd_db_collate().empty()) {
    absl::StrAppend(&sql, " COLLATE ", SqlText(spec.slurmdbd_db_collate()));
  }
  sql += ";\n";
  // In a grant, these two would match other databases.
  const std::string pattern = SqlName(absl::StrReplaceAll(name, {{"_", "\\_"}, {"%", "\\%"}}));
  const std::string own_host = setting("StorageHost", spec.slurmdbd_storage_host(), "localhost");
  for (const std::string& host : std::set<std::string>{"localhost", own_host}) {
    const std::string account = absl::StrCat(SqlText(user), "@", SqlText(host));
    const std::string identified = absl::StrCat(account, " IDENTIFIED BY ", SqlText(password));
    absl::StrAppend(&sql, "CREATE USER IF NOT EXISTS ", identified, ";\nALTER USER ", identified,
                    ";\nGRANT ALL ON ", pattern, ".* TO ", account, ";\n");
  }
  return sql;
}

}  // namespace

bool ManagesDatabase(const v1::SlurmSpec& spec) {
  return spec.database() && (!spec.has_manage_database() || spec.manage_database());
}

void AddDatabaseStep(const Target& target, const std::string& password, Steps& steps) {
  v1::HostStep& step = AddStep(steps, "slurm-database");
  step.add_secrets(password);
  step.add_secrets(SqlText(password));
  AddScript(step, kDatabaseServerScript, {});
  AddService(step, "enable", "mariadb");
  AddService(step, "start", "mariadb");
  AddScript(step, kDatabaseScript, {{"SQL", DatabaseSql(target, password)}});
}

}  // namespace mgmt::slurm::roles
