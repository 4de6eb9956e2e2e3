#include "absl/strings/str_join.h"
#include "daemon/config/slurm/locate.h"
#include "providers/slurm/site/references.h"
#include "tests/site_conf/every_parameter.h"
#include "tests/site_conf/helpers.h"

namespace mgmt::config {
namespace {

constexpr char kOwnConf[] = "ClusterName=own\nSlurmctldHost=head\nNodeName=old[1-2]\n";

v1::Site SiteWith(const std::string& lines) { return Accepted(SlurmSection(lines)).site; }

slurm::SiteConf OwnConf(const std::string& text) {
  return {.statements = Must(slurm::ParseStatements("own", text))};
}

std::string RenderRefusal(const std::string& lines, slurm::Version version,
                          const std::string& own = kOwnConf) {
  const v1::Site site = SiteWith(lines);
  absl::Status status = RenderSlurmConf(site, SettingsIn("/e"), version, OwnConf(own)).status();
  status.Update(RenderSlurmFiles(site, SettingsIn("/e"), version, OwnConf(own)).status());
  status.Update(CheckSlurmNames(site, OwnConf(own), {}));
  return std::string(LocateSlurmKeys(status, "c.yaml", SlurmSection(lines)).message());
}

TEST_CASE("nothing is rendered that is not declared") {
  CHECK(Rendered({}, kOldSlurm, kOwnConf) == FileTexts{{"slurm.conf", ""}});
  CHECK(Rendered(SiteWith("slurmctld: true\npartitions: {}"), kOldSlurm, kOwnConf).size() == 1);
  const FileTexts files = Rendered(SiteWith("cgroup_constrain_cores: false"), kOldSlurm, kOwnConf);
  CHECK(files.size() == 2);
  CHECK(Meaning(files.at("cgroup.conf")) == Meaning("ConstrainCores=no"));
  // The address of a slurmdbd elsewhere does not make its file ours.
  CHECK(
      Rendered(SiteWith("slurmdbd_host: db"), kOldSlurm, kOwnConf) ==
      FileTexts{{"slurm.conf",
                 "AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=db\n"}});
}

TEST_CASE("every parameter reaches its file") {
  const TempDir dir;
  const FileTexts files =
      Rendered(Accepted(testing::EveryParameter(dir.path(), "25.11")).site, kNewSlurm);
  const std::pair<const char*, const char*> expected[] = {
      {"slurm.conf", "\nKillWait=41\n"},
      {"slurm.conf", "MinJobAge=301\nWaitTime=2\n"},
      {"slurm.conf", "\nSchedulerParameters=bf_continue,bf_window=2880\n"},
      {"slurm.conf", "=\"--interactive --preserve-env --pty $SHELL\"\n"},
      {"slurm.conf", "\nSlurmctldParameters=enable_configless\n"},
      {"slurm.conf", "\nNodeName=extra NodeAddr=127.0.0.14 CPUs=3\nNodeName=DEFAULT TmpDisk=900\n"},
      {"slurm.conf", R"( Reason="new disk \#2 in C:\\bay")"},
      {"slurm.conf", "\nNodeSet=small Nodes=thin\nNodeSet=big Feature=big\n"},
      {"slurm.conf", "\nDownNodes=thin State=DOWN Reason=\"in repair\"\n"},
      {"slurm-sister.conf", "SlurmctldHost=sister1\nSlurmctldHost=sister2\nNodeName=far\n"},
      {"cousin.conf", "\nKillWait=40\n"},
      {"topology.conf", "\nSwitchName=leaf1 Nodes=fat[1-2],thin LinkSpeed=100\nSwitchName=top "},
      {"gres.conf", "\nNodeName=thin AutoDetect=off\n"},
      {"gres.conf", "Name=bandwidth Count=4G Flags=CountOnly\nInclude /etc/slurm/mgmt/gres.conf\n"},
      {"job_container.conf", "\nAutoBasePath=yes\nBasePath=/var/spool/job-scratch Dirs="},
      {"job_container.conf", "\nNodeName=thin BasePath=none\n"},
      {"namespace.yaml", "  - nodes: [\"thin\"]\n    options:\n      base_path: \"none\"\n"},
      {"plugstack.conf", "\noptional early.so one two\noptional /nowhere/late.so mode=fast\n"},
      {"cgroup.conf", "\nIgnoreSystemd=yes\n"},
      {"cgroup.conf", "\nConstrainCores=yes\n"},
      {"oci.conf", R"(EnvExclude=^(SLURM_CONF|A\\.B)=)"},
      {"oci.conf", "\nSrunArgs=--verbose\nSrunArgs=--label\n"},
      {"slurmdbd.conf", R"(StoragePass="open \#sesame\\1")"},
      {"cli_filter.lua", "-- a filter\n"},
      {"job_submit.lua", "function slurm_job_submit"}};
  for (const auto& [name, part] : expected) CHECK_CONTAINS(files.at(name), part);
  for (const char* gone : {"KillWait=40", "SlurmSchedLogFile", "NodeName=far"}) {
    CHECK_FALSE(absl::StrContains(files.at("slurm.conf"), gone));
  }
}

TEST_CASE("the database's password is in one private file, and in no text that is shown") {
  const TempDir dir;
  const v1::Site site = Accepted(testing::EveryParameter(dir.path(), "22.05")).site;
  CHECK_FALSE(absl::StrContains(site.SerializeAsString(), "sesame"));
  for (const auto& file : Must(slurm::RenderSlurmFiles(site, SettingsIn("/e"), kOldSlurm, {}))) {
    CAPTURE(file.path);
    const bool is_dbd = file.path == "/e/slurmdbd.conf";
    CHECK(absl::StrContains(file.content, "sesame") == is_dbd);
    CHECK(file.secret == is_dbd);
    CHECK(file.mode == (is_dbd ? 0600 : 0644));
    CHECK(file.owner == (is_dbd ? "slurm" : ""));
    CHECK_FALSE(absl::StrContains(file.shown, "sesame"));
  }
  CHECK(slurm::WithoutPasswords("a=1 storagePASS = x\\\ny\n#StoragePass=z\nStoragePassScript=/s") ==
        "a=1 storagePASS=(hidden)\n(hidden)\n#StoragePass=(hidden)\nStoragePassScript=/s");
}

TEST_CASE("parameters bring the settings that they need") {
  const TempDir dir;
  Must(WriteFile(dir / "key", "0123456789abcdef0123456789abcdef"));
  const FileTexts files = Rendered(
      SiteWith("use_syslog: true\nslurmd_log_file: /unused\nuse_nhc: true\nslurmdbd: true\n"
               "auth_alt_types: auth/jwt\nslurmrestd_disable_token_creation: true\n"
               "enable_configless: true\njwt_key_source: " +
               dir / "key"),
      kOldSlurm, "SlurmUser=boss\nSlurmctldParameters=reboot_from_controller");
  CHECK(Meaning(files.at("slurm.conf")) == Meaning(R"(
    SlurmctldSyslogDebug=info
    SlurmdSyslogDebug=info
    HealthCheckProgram=/usr/sbin/nhc
    AccountingStorageType=accounting_storage/slurmdbd
    AuthAltTypes=auth/jwt
    AuthAltParameters=disable_token_creation,jwt_key=/etc/slurm/jwt.key
    SlurmctldParameters=reboot_from_controller,enable_configless)"));
  CHECK_CONTAINS(files.at("slurmdbd.conf"), "\nSlurmUser=boss\n");
  CHECK_CONTAINS(files.at("slurmdbd.conf"), "\nAuthAltParameters=jwt_key=/etc/slurm/jwt.key\n");
}

TEST_CASE("the daemon's fixed lines win, with a note") {
  v1::SlurmSettings settings = SettingsIn("/e");
  for (const char* line : {"clustername=here", "SlurmctldHost=head", "MailProg=", "KillWait=9"}) {
    settings.add_fixed_lines(line);
  }
  const v1::Site site = SiteWith(
      "cluster_name: there\nslurmctld_host: [a, b]\nslurm_conf_override: {MailProg: /bin/mail}");
  const auto texts = [&](const slurm::DeclaredConf& conf) {
    return absl::StrJoin(conf.statements, " ", [](auto* out, auto& line) { *out += line.text; });
  };
  const slurm::DeclaredConf whole = Must(slurm::RenderSlurmConf(site, settings, kOldSlurm, {}));
  CHECK(texts(whole) == "ClusterName=here KillWait=9 SlurmctldHost=head");
  REQUIRE(whole.notes.size() == 3);
  CHECK(whole.notes[0] ==
        "slurm.cluster_name is not used: the daemon's setting fixed_lines has ClusterName=here");
  CHECK(texts(Must(RenderSlurmConf(site, settings, kOldSlurm, OwnConf(kOwnConf)))) ==
        "ClusterName=here");
  CHECK(slurm::DeclaredSetting(site, settings, "ClusterName") == "here");
}

TEST_CASE("what only this Slurm or the site's own file rules out is refused at its line") {
  CHECK(RenderRefusal("partitions:\n  a.b:\n    exclusive_topo: YES", kOldSlurm) ==
        "c.yaml:4: slurm.partitions.a.b.exclusive_topo: ExclusiveTopo needs Slurm 24.05, and this "
        "is Slurm 22.05");
  CHECK_CONTAINS(RenderRefusal("cgroup_conf_override: {MinKmemSpace: 1}", kNewSlurm),
                 "was removed in Slurm 23.11");
  CHECK_CONTAINS(RenderRefusal("slurm_conf_override: {Prolog: [/a, /b]}", kOldSlurm),
                 "c.yaml:2: slurm.slurm_conf_override.Prolog: Prolog takes several values only");
  CHECK(RenderRefusal("slurm_conf_override: {Prolog: [/a, /b]}", kNewSlurm).empty());
  CHECK_CONTAINS(RenderRefusal("namespace_defaults: {shared: true}", kOldSlurm), "Slurm 25.11");
  CHECK_CONTAINS(
      RenderRefusal("slurmctld_host: other", kOldSlurm),
      "c.yaml:2: slurm.slurmctld_host: Slurm would add this to the SlurmctldHost of own:2");
  CHECK(RenderRefusal("slurmctld_host: head", kOldSlurm).empty());
  CHECK_CONTAINS(RenderRefusal("manage_slurm_conf: true", kOldSlurm, ""),
                 "c.yaml:1: slurm.cluster_name: is required");
  CHECK(RenderRefusal("partitions:\n  p: {nodes: 'old[1-3]'}", kOldSlurm) ==
        "c.yaml:3: slurm.partitions.p.nodes: there is no node or nodeset old3; did you mean old1?");
  CHECK_CONTAINS(RenderRefusal("nodes: {old2: {}}", kOldSlurm), "old2 is also defined by own:3");
}

TEST_CASE("scripts come from a file, from the first folder, or from all folders") {
  const TempDir dir;
  for (const std::string name : {"a/10", "a/deeper/20", "b/10", "b/30"}) {
    Must(MakeDirectories(std::filesystem::path(dir / name).parent_path()));
    Must(WriteFile(dir / name, "#!/bin/sh\n# " + name));
  }
  const auto scripts = [&](const std::string& more) {
    const v1::Site site =
        SiteWith(absl::StrReplaceAll("prolog: /p/*\nprolog_source: [$D/a, $D/b]\ntask_epilog: "
                                     "/t\ntask_epilog_source: $D/b/30\n" +
                                         more,
                                     {{"$D", dir.path().string()}}));
    return absl::StrJoin(slurm::RenderSlurmScripts(site), " ", [](auto* out, auto& script) {
      absl::StrAppend(out, script.path, "=", script.content.substr(12));
    });
  };
  CHECK(scripts("") == "/p/10=a/10 /t=b/30");
  CHECK(scripts("prolog_sourceselect: all") == "/p/10=a/10 /p/30=b/30 /t=b/30");
  CHECK(scripts("manage_prolog: false") == "/t=b/30");
  CHECK(scripts("manage_scripts: false").empty());
}

}  // namespace
}  // namespace mgmt::config
