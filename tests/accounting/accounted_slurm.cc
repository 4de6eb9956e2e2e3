#include "tests/accounting/accounted_slurm.h"

#include <pwd.h>
#include <signal.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "daemon/config/cluster_file.h"
#include "providers/slurm/conf_file.h"

namespace mgmt::slurm::accounting {

using testing::Eventually;
using testing::Must;

namespace {

constexpr absl::Duration kSlowStart = absl::Minutes(3);

constexpr char kNodeLines[] = R"(
GresTypes=gpu
Licenses=solver:10
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
NodeName=n1 NodeAddr=127.0.0.1 CPUs=4 Feature=fast
NodeName=n[2-4] CPUs=4 Feature=fast State=CLOUD
PartitionName=work Nodes=ALL Default=YES
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=100000
)";

constexpr char kAccountingLines[] = R"(
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=$PORT
AccountingStoragePass=$DIR/munge.sock
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu,gres/gpu:h100
)";

v1::SlurmSettings SettingsFor(const PrivateSlurm& slurm) {
  v1::SlurmSettings settings;
  settings.set_conf(slurm.dir / "slurm.conf");
  return settings;
}

}  // namespace

v1::Site SiteOf(const std::string& file, const v1::Site& before) {
  return Must(config::ReadClusterFile("c.yaml", file, {}, {.site = before})).site;
}

Lines LinesOf(const AccountingSynced& synced) {
  Lines lines;
  for (const AccountingSynced::Change& change : synced.changes) {
    lines.push_back(absl::StrCat(change.action, " ", change.kind, " ", change.name,
                                 change.keys.empty() ? "" : ": ", absl::StrJoin(change.keys, " ")));
  }
  return lines;
}

AccountedSlurm::AccountedSlurm(Start start)
    : slurm(absl::StrCat(kNodeLines, start == Start::kSlurmctld ? "" : kAccountingLines)),
      commands(SettingsFor(slurm)) {
  Must(MakeDirectories(slurm.dir / "mgmt"));
  Must(WriteFile(slurm.dir / "mgmt/mgmt.conf", "# Nothing.\n"));
  Must(WriteFile(slurm.dir / "gres.conf", "# Nothing.\n"));
  if (start != Start::kSlurmctld) StartDatabase();
  if (start != Start::kSlurmdbd) Must(slurm.RestartSlurmctld());
}

void AccountedSlurm::StartDatabase() {
  const std::string user = getpwuid(geteuid())->pw_name;
  const std::string socket = slurm.dir / "db.sock";
  const auto on_data = [&](Lines argv) {
    argv.insert(argv.begin() + 1,
                {"--no-defaults", "--user=" + user, "--datadir=" + slurm.dir / "db",
                 "--tmpdir=" + slurm.dir.path().string(), "--innodb-log-file-size=8M",
                 "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"});
    return Command{.argv = std::move(argv), .timeout = kSlowStart};
  };
  Must(RunChecked(on_data(
      {"mariadb-install-db", "--auth-root-authentication-method=normal", "--skip-test-db"})));
  Must(Spawn(on_data({"mariadbd", "--skip-networking", "--socket=" + socket}),
             slurm.dir / "mariadb.log"));
  REQUIRE(Eventually(
      [&] {
        return RunChecked({.argv = {"mariadb", "--no-defaults", "--socket=" + socket, "--user=root",
                                    "--execute=CREATE DATABASE IF NOT EXISTS slurm_acct_db"}})
            .ok();
      },
      kSlowStart));
  const SiteConf conf = Must(ReadSiteConf(slurm.dir / "slurm.conf", slurm.dir / "mgmt/mgmt.conf"));
  Must(WriteFile(slurm.dir / "slurmdbd.conf",
                 absl::StrCat("AuthInfo=socket=", slurm.dir / "munge.sock", "\nSlurmUser=", user,
                              "\nDbdHost=localhost\nDbdPort=", conf.Value("accountingstorageport"),
                              "\nPidFile=", slurm.dir / "slurmdbd.pid",
                              "\nStorageType=accounting_storage/mysql\nStorageUser=root\n"),
                 0600));
  slurmdbd_ = Must(Spawn(
      {.argv = {"slurmdbd", "-D"}, .env = {{"SLURM_CONF", conf.path}, {"MYSQL_UNIX_PORT", socket}}},
      slurm.dir / "slurmdbd.log"));
  const bool answers = Eventually(
      [&] { return commands.Run({.argv = {"sacctmgr", "list", "tres"}}).ok(); }, kSlowStart);
  INFO(slurm.Read("slurmdbd.log"));
  REQUIRE(answers);
}

Outcome AccountedSlurm::Try(const v1::Site& site, bool read_only,
                            std::vector<AccountingSynced::Change> removals) const {
  return accounting::Sync(commands, {site.SerializeAsString(), read_only, std::move(removals)});
}

AccountingSynced AccountedSlurm::Succeeded(Outcome outcome) const {
  const auto* failure = std::get_if<Failure>(&outcome);
  INFO((failure != nullptr ? failure->message + "\n" + slurm.Read("slurmdbd.log") : ""));
  REQUIRE(failure == nullptr);
  return std::get<AccountingSynced>(std::move(outcome));
}

AccountingSynced AccountedSlurm::Plan(const v1::Site& site) const {
  return Succeeded(Try(site, true));
}

Lines AccountedSlurm::Sync(const v1::Site& site) const { return LinesOf(Succeeded(Try(site))); }

Lines AccountedSlurm::Prune(const std::string& file) const {
  const v1::Site site = SiteOf(file);
  return LinesOf(Succeeded(Try(site, false, Plan(site).changes)));
}

Failure AccountedSlurm::Refusal(const std::string& file) const {
  const Outcome outcome = Try(SiteOf(file));
  REQUIRE(std::holds_alternative<Failure>(outcome));
  return std::get<Failure>(outcome);
}

std::string AccountedSlurm::Run(const std::string& line) const {
  return slurm.Client(absl::StrSplit(line, ' '));
}

Lines AccountedSlurm::List(const std::string& words) const {
  Lines rows = absl::StrSplit(Run("sacctmgr -nP list " + words), '\n', absl::SkipEmpty());
  std::ranges::sort(rows);
  return rows;
}

void AccountedSlurm::BootNode() {
  Must(MakeDirectories(slurm.dir / "node"));
  Must(WriteFile(slurm.dir / "node/slurm.conf", slurm.Read("slurm.conf")));
  slurm.Boot("n1");
}

void AccountedSlurm::SignalSlurmdbd(int signal) const {
  REQUIRE(slurmdbd_ != 0);
  kill(slurmdbd_, signal);
}

}  // namespace mgmt::slurm::accounting
