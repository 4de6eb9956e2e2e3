#include "providers/slurm/site/keys.h"

#include <cstdlib>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace mgmt::slurm {
namespace {

constexpr ValueRule OneOf(const char* words) { return {ValueRule::kOneOf, words}; }
constexpr ValueRule ListOf(const char* words) { return {ValueRule::kListOf, words}; }
constexpr ValueRule UpTo(uint64_t most) { return {.kind = ValueRule::kNumber, .most = most}; }
constexpr ValueRule Pattern(const char* pattern, const char* description) {
  return {ValueRule::kPattern, pattern, description};
}

constexpr ValueRule kAnyWord{ValueRule::kWord};
constexpr ValueRule kAnyText{ValueRule::kText};
constexpr ValueRule kHostlist{ValueRule::kHosts};
constexpr ValueRule k16Bits = UpTo(UINT16_MAX);
constexpr ValueRule k32Bits = UpTo(UINT32_MAX);
constexpr ValueRule k64Bits = UpTo(INT64_MAX);
constexpr ValueRule kYesOrNo = Pattern("yes|no|true|false|up|down|1|0", "YES or NO");
constexpr ValueRule kAbsolute = Pattern("/.*", "an absolute path");
constexpr ValueRule kPercent = Pattern(R"(\d+(\.\d+)?)", "a number of percent, such as 99.5");
constexpr ValueRule kTimeSpan =
    Pattern(R"(-1|infinite|unlimited|(\d{1,6}-)?\d{1,9}(:\d{1,9}){0,2})",
            "a time: minutes, hours:minutes:seconds, days-hours[:minutes:seconds] or INFINITE");
constexpr ValueRule kIdleTime = Pattern(R"(-1|infinite|none|\d{1,9})", "seconds, or INFINITE");
constexpr ValueRule kLogLevel =
    OneOf("quiet fatal error info verbose debug debug2 debug3 debug4 debug5 0 1 2 3 4 5 6 7 8 9");
constexpr ValueRule kPreemptModes =
    ListOf("OFF CANCEL GANG REQUEUE SUSPEND WITHIN PRIORITY CLUSTER ON");
constexpr ValueRule kCpuBinding =
    ListOf("none no socket sockets ldom ldoms core cores thread threads off verbose v");
constexpr ValueRule kNodeStates =
    OneOf("UNKNOWN IDLE CLOUD FUTURE DOWN DRAIN DRAINED FAIL FAILING EXTERNAL");
constexpr ValueRule kPrivateData = ListOf(
    "accounts cloud events jobs nodes partitions reservations usage users account event job node "
    "partition reservation user all none");
constexpr ValueRule kDebugFlags = ListOf(
    "Accrue Agent AuditRPCs AuditTLS Backfill BackfillMap BurstBuffer Cgroup ConMgr CPU_Bind "
    "CpuFrequency Data DB_Archive DB_Assoc DB_Event DB_Job DB_QOS DB_Query DB_Reservation "
    "DB_Resource DB_Step DB_TRES DB_Usage DB_WCKey DBD_Agent Dependency Elasticsearch Energy "
    "ExtSensors Federation FrontEnd Gang GLOB_SILENCE Gres Hetjob Interconnect JAG "
    "JobAccountGather JobComp JobContainer License Metrics MPI Namespace Net NetRaw Network "
    "NetworkRaw NO_CONF_HASH NodeFeatures Power PowerSave Priority Profile Protocol Reservation "
    "Route Sack Script SelectType Steps Switch Task TimeCray TLS TraceJobs Trigger Triggers WorkQ "
    "WorkQueue");

// After a name, +2302 is the first version with it, -2311 the first without it, and *2405 the first
// in which it repeats.
struct KeyGroup {
  KeyTable table;
  ValueRule rule;
  const char* names;
};

constexpr KeyGroup kKeyGroups[] = {
    {KeyTable::kSlurm, kAnyWord,
     "AccountingStorageBackupHost AccountingStorageExternalHost AccountingStorageHost "
     "AccountingStorageParameters AccountingStoragePass AccountingStorageTRES "
     "AccountingStorageUser AcctGatherEnergyType AcctGatherFilesystemType "
     "AcctGatherInterconnectType AcctGatherProfileType AuthAltParameters AuthAltTypes AuthInfo "
     "AuthType BcastExclude BcastParameters BurstBufferParameters BurstBufferType "
     "CertgenParameters+2505 CertgenType+2505 CertmgrParameters+2411 CertmgrType+2411 "
     "CliFilterParameters+2511 CliFilterPlugins CommunicationParameters CoreSpecPlugin CpuFreqDef "
     "CpuFreqGovernors CredType DataParserParameters+2411 DependencyParameters Epilog*2405 "
     "EpilogSlurmctld*2405 ExtSensorsType FederationParameters GpuFreqDef GresTypes "
     "HashPlugin+2405 HealthCheckNodeState HealthCheckProgram HttpParserType+2511 "
     "JobAcctGatherFrequency JobAcctGatherParams JobCompHost JobCompLoc JobCompParams JobCompPass "
     "JobCompPassScript+2511 JobCompType JobCompUser JobContainerType JobCredentialPrivateKey "
     "JobCredentialPublicCertificate JobSubmitPlugins LaunchParameters LaunchType Licenses "
     "LogTimeFormat MailDomain MailProg MCSParameters MCSPlugin MetricsType+2511 MpiDefault "
     "MpiParams NamespaceType+2511 NodeFeaturesPlugins PluginDir PlugStackConfig PowerParameters "
     "PowerPlugin PreemptParameters+2302 PrEpParameters PrEpPlugins PriorityParameters "
     "PrioritySiteFactorParameters PrioritySiteFactorPlugin PriorityWeightTRES Prolog*2405 "
     "PrologSlurmctld*2405 PropagateResourceLimits PropagateResourceLimitsExcept RequeueExit "
     "RequeueExitHold ResumeFailProgram ResumeProgram ResvEpilog ResvProlog RoutePlugin "
     "SchedulerParameters ScronParameters SlurmctldAddr SlurmctldHost*0 SlurmctldParameters "
     "SlurmctldPlugstack-2302 SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg SlurmdParameters "
     "SlurmdUser SlurmUser SrunEpilog SrunProlog SuspendExcNodes SuspendExcParts "
     "SuspendExcStates+2302 SuspendProgram SwitchParameters SwitchType TaskEpilog TaskPluginParam "
     "TaskProlog TLSParameters+2405 TLSType+2405 TopologyParam TopologyPlugin "
     "UnkillableStepProgram UrlParserType+2511 X11Parameters"},
    {KeyTable::kSlurm, kAnyText, "InteractiveStepOptions RebootProgram"},
    {KeyTable::kSlurm, kAbsolute,
     "SlurmctldLogFile SlurmctldPidFile SlurmdLogFile SlurmdPidFile SlurmdSpoolDir "
     "SlurmSchedLogFile StateSaveLocation TmpFS"},
    {KeyTable::kSlurm, k16Bits,
     "AccountingStoragePort AcctGatherNodeFreq BatchStartTimeout CompleteWait EioTimeout "
     "EpilogTimeout+2505 ExtSensorsFreq FairShareDampeningFactor GetEnvTimeout GroupUpdateForce "
     "GroupUpdateTime HealthCheckInterval InactiveLimit JobFileAppend JobRequeue KillOnBadExit "
     "KillWait MaxTasksPerNode MessageTimeout OverTimeLimit PrologEpilogTimeout PrologTimeout+2505 "
     "ResumeRate ResumeTimeout ResvOverRun SchedulerTimeSlice SlurmctldTimeout SlurmdPort "
     "SlurmdTimeout SlurmSchedLogLevel SuspendRate SuspendTimeout TCPTimeout TreeWidth "
     "UnkillableStepTimeout VSizeFactor WaitTime"},
    {KeyTable::kSlurm, k32Bits,
     "EpilogMsgTime FirstJobId JobCompPort KeepAliveTime MaxArraySize MaxBatchRequeue+2302 "
     "MaxDBDMsgs MaxJobCount MaxJobId MaxNodeCount MaxStepCount MinJobAge PriorityWeightAge "
     "PriorityWeightAssoc PriorityWeightFairshare PriorityWeightJobSize PriorityWeightPartition "
     "PriorityWeightQOS"},
    {KeyTable::kSlurm, k64Bits,
     "DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode MaxMemPerCPU MaxMemPerNode"},
    {KeyTable::kSlurm, kYesOrNo,
     "AllowSpecResourcesUsage DisableRootJobs PriorityFavorSmall TrackWCKey UsePAM"},
    {KeyTable::kSlurm, kTimeSpan,
     "PreemptExemptTime PriorityCalcPeriod PriorityDecayHalfLife PriorityMaxAge"},
    {KeyTable::kSlurm, kIdleTime, "SuspendTime"},
    {KeyTable::kSlurm, kLogLevel,
     "SlurmctldDebug SlurmctldSyslogDebug SlurmdDebug SlurmdSyslogDebug"},
    {KeyTable::kSlurm, kDebugFlags, "DebugFlags"},
    {KeyTable::kSlurm, kPreemptModes, "PreemptMode"},
    {KeyTable::kSlurm, kPrivateData, "PrivateData"},
    {KeyTable::kSlurm,
     Pattern("[a-z0-9_][a-z0-9_.-]{0,39}", "a name of up to 40 letters, digits and _ . -"),
     "ClusterName"},
    {KeyTable::kSlurm, Pattern(R"(\d{1,5}(-\d{1,5})?)", "a port, or a range such as 6817-6818"),
     "SlurmctldPort"},
    {KeyTable::kSlurm, Pattern(R"(\d{1,5}-\d{1,5})", "a range such as 60001-63000"),
     "SrunPortRange"},
    {KeyTable::kSlurm, OneOf("0 1 2"), "PropagatePrioProcess ReturnToService"},
    {KeyTable::kSlurm, OneOf("NO ALL ANY YES true false up down 1 0"), "EnforcePartLimits"},
    {KeyTable::kSlurm, OneOf("NONE NOW DAILY WEEKLY MONTHLY QUARTERLY YEARLY"),
     "PriorityUsageResetPeriod"},
    {KeyTable::kSlurm, OneOf("accounting_storage/slurmdbd accounting_storage/none"),
     "AccountingStorageType"},
    {KeyTable::kSlurm, OneOf("jobacct_gather/cgroup jobacct_gather/linux jobacct_gather/none"),
     "JobAcctGatherType"},
    {KeyTable::kSlurm, OneOf("preempt/none preempt/partition_prio preempt/qos"), "PreemptType"},
    {KeyTable::kSlurm, OneOf("priority/basic priority/multifactor"), "PriorityType"},
    {KeyTable::kSlurm, OneOf("proctrack/cgroup proctrack/linuxproc proctrack/pgid"),
     "ProctrackType"},
    {KeyTable::kSlurm, OneOf("sched/backfill sched/builtin"), "SchedulerType"},
    {KeyTable::kSlurm, OneOf("select/cons_tres select/cons_res select/linear"), "SelectType"},
    {KeyTable::kSlurm, ListOf("task/affinity task/cgroup task/none"), "TaskPlugin"},
    {KeyTable::kSlurm, ListOf("associations limits nojobs nosteps qos safe wckeys all none 0 1 2"),
     "AccountingStorageEnforce"},
    {KeyTable::kSlurm, ListOf("job_comment job_env job_extra job_script no_stdio"),
     "AccountingStoreFlags"},
    {KeyTable::kSlurm,
     ListOf("ACCRUE_ALWAYS CALCULATE_RUNNING DEPTH_OBLIVIOUS FAIR_TREE INCR_ONLY MAX_TRES "
            "MAX_TRES_GRES NO_FAIR_TREE NO_NORMAL_ALL NO_NORMAL_ASSOC NO_NORMAL_PART NO_NORMAL_QOS "
            "NO_NORMAL_TRES SMALL_RELATIVE_TO_TIME"),
     "PriorityFlags"},
    {KeyTable::kSlurm,
     ListOf("Alloc Contain DeferBatch ForceRequeueOnFail NoHold RunInJob Serial X11"),
     "PrologFlags"},
    {KeyTable::kSlurm,
     ListOf("KeepNodeStateFuture KeepPartInfo KeepPartState KeepPowerSaveSettings"),
     "ReconfigFlags"},
    {KeyTable::kSlurm,
     ListOf("CR_CPU CR_CPU_Memory CR_Core CR_Core_Memory CR_Socket CR_Socket_Memory CR_Memory "
            "CR_CORE_DEFAULT_DIST_BLOCK CR_LLN CR_ONE_TASK_PER_CORE CR_Pack_Nodes "
            "ENFORCE_BINDING_GRES LL_SHARED_GRES MULTIPLE_SHARING_GRES_PJ "
            "ONE_TASK_PER_SHARING_GRES"),
     "SelectTypeParameters"},

    {KeyTable::kDbd, kAnyWord,
     "ArchiveScript AuthAltParameters AuthAltTypes AuthInfo AuthType CommunicationParameters "
     "DbdAddr DbdBackupHost DbdHost DefaultQOS HashPlugin+2405 LogTimeFormat Parameters PluginDir "
     "SlurmUser StorageBackupHost StorageHost StorageLoc StorageParameters StoragePass "
     "StoragePassScript+2511 StorageUser TLSParameters+2405 TLSType+2405"},
    {KeyTable::kDbd, kAbsolute, "ArchiveDir LogFile PidFile"},
    {KeyTable::kDbd, k16Bits, "CommitDelay DbdPort MessageTimeout StoragePort TCPTimeout"},
    {KeyTable::kDbd, k32Bits,
     "JobPurge MaxPurgeLimit+2511 PurgeEventMonths PurgeJobMonths PurgeStepMonths "
     "PurgeSuspendMonths PurgeTXNMonths PurgeUsageMonths StepPurge"},
    {KeyTable::kDbd, kYesOrNo,
     "AllowNoDefAcct AllResourcesAbsolute+2302 ArchiveEvents ArchiveJobs ArchiveResvs ArchiveSteps "
     "ArchiveSuspend ArchiveTXN ArchiveUsage DisableArchiveCommands+2511 DisableCoordDBD+2405 "
     "TrackSlurmctldDown TrackWCKey"},
    {KeyTable::kDbd,
     Pattern(R"(\d{1,5}(h|hours?|d|days?|m|months?)?)", "a time such as 12months or 30days"),
     "PurgeEventAfter PurgeJobAfter PurgeResvAfter PurgeStepAfter PurgeSuspendAfter PurgeTXNAfter "
     "PurgeUsageAfter"},
    {KeyTable::kDbd, kTimeSpan, "MaxQueryTimeRange"},
    {KeyTable::kDbd, kLogLevel, "DebugLevel DebugLevelSyslog"},
    {KeyTable::kDbd, kDebugFlags, "DebugFlags"},
    {KeyTable::kDbd, kPrivateData, "PrivateData"},
    {KeyTable::kDbd, OneOf("accounting_storage/mysql"), "StorageType"},

    {KeyTable::kCgroup, kAnyWord,
     "AllowedDevicesFile CgroupReleaseAgentDir-2511 CgroupSlice+2511 EnableExtraControllers+2505"},
    {KeyTable::kCgroup, kAbsolute, "CgroupMountpoint"},
    {KeyTable::kCgroup, OneOf("autodetect cgroup/v1 cgroup/v2 disabled"), "CgroupPlugin"},
    {KeyTable::kCgroup, kYesOrNo,
     "CgroupAutomount ConstrainCores ConstrainDevices ConstrainKmemSpace-2311 ConstrainRAMSpace "
     "ConstrainSwapSpace EnableControllers+2302 IgnoreSystemd IgnoreSystemdOnFailure "
     "MemoryLimitEnforcement RootOwnedCgroups+2302-2311 SignalChildrenProcesses+2311"},
    {KeyTable::kCgroup, kPercent,
     "AllowedKmemSpace-2311 AllowedRAMSpace AllowedSwapSpace MaxKmemPercent-2311 MaxRAMPercent "
     "MaxSwapPercent MemoryLimitThreshold"},
    {KeyTable::kCgroup, k64Bits, "MinKmemSpace-2311 MinRAMSpace SystemdTimeout+2405"},
    {KeyTable::kCgroup, UpTo(100), "MemorySwappiness"},

    {KeyTable::kOci, kAnyText,
     "ContainerPath DisableHooks+2302 EnvExclude+2302 MountSpoolDir+2302 RunTimeCreate "
     "RunTimeDelete RunTimeEnvExclude+2302 RunTimeKill RunTimeQuery RunTimeRun RunTimeStart "
     "SrunArgs+2302*0 SrunPath+2302"},
    {KeyTable::kOci, OneOf("disabled null newline true false yes no 1 0"), "CreateEnvFile"},
    {KeyTable::kOci, kDebugFlags, "DebugFlags+2302"},
    {KeyTable::kOci, kYesOrNo, "DisableCleanup+2302 IgnoreFileConfigJson+2302"},
    {KeyTable::kOci, kLogLevel, "FileDebug+2302 StdIODebug+2302 SyslogDebug+2302"},

    {KeyTable::kNode, kHostlist, "NodeName NodeHostname NodeAddr BcastAddr"},
    {KeyTable::kNode, kAnyWord,
     "Features Gres GresConf+2511 Parameters+2511 Topology+2505 TRESWeights"},
    {KeyTable::kNode, k16Bits,
     "Boards CoreSpecCount CoresPerSocket CPUs RestrictedCoresPerGPU+2405 Sockets SocketsPerBoard "
     "ThreadsPerCore"},
    {KeyTable::kNode, k32Bits, "TmpDisk Weight"},
    {KeyTable::kNode, k64Bits, "MemSpecLimit RealMemory"},
    {KeyTable::kNode, Pattern(R"([-\d,\[\]]+)", "numbers and ranges, such as 1,4-7"),
     "CpuSpecList Port"},
    {KeyTable::kNode, kCpuBinding, "CpuBind"},
    {KeyTable::kNode, kNodeStates, "State"},
    {KeyTable::kNode, kAnyText, "Reason"},

    {KeyTable::kNodeSet, Pattern(R"([^,\[\]]+)", "one name"), "NodeSet"},
    {KeyTable::kNodeSet, kHostlist, "Nodes"},
    {KeyTable::kNodeSet, kAnyWord, "Feature"},

    {KeyTable::kPartition, Pattern(R"([^,\[\]]+)", "one name"), "PartitionName Alternate QOS"},
    {KeyTable::kPartition, kHostlist, "AllocNodes Nodes"},
    {KeyTable::kPartition, kAnyWord,
     "AllowAccounts AllowGroups AllowQos DenyAccounts DenyQos Topology+2505 TRESBillingWeights"},
    {KeyTable::kPartition, kYesOrNo,
     "Default DisableRootJobs ExclusiveTopo+2405 ExclusiveUser Hidden LLN PowerDownOnIdle+2302 "
     "ReqResv RootOnly"},
    {KeyTable::kPartition, k16Bits,
     "OverTimeLimit PriorityJobFactor PriorityTier ResumeTimeout SuspendTimeout"},
    {KeyTable::kPartition, k32Bits,
     "GraceTime MaxCPUsPerNode MaxCPUsPerSocket+2302 MaxNodes MinNodes"},
    {KeyTable::kPartition, k64Bits,
     "DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode MaxMemPerCPU MaxMemPerNode"},
    {KeyTable::kPartition, kTimeSpan, "DefaultTime MaxTime"},
    {KeyTable::kPartition, kIdleTime, "SuspendTime"},
    {KeyTable::kPartition, kCpuBinding, "CpuBind"},
    {KeyTable::kPartition, kPreemptModes, "PreemptMode"},
    {KeyTable::kPartition,
     Pattern(R"(no|exclusive|(yes|force)(:\d{1,5})?)", "NO, EXCLUSIVE, YES[:N] or FORCE[:N]"),
     "OverSubscribe Shared"},
    {KeyTable::kPartition, OneOf("CR_Core CR_Core_Memory CR_Socket CR_Socket_Memory"),
     "SelectTypeParameters"},
    {KeyTable::kPartition, OneOf("UP DOWN DRAIN INACTIVE"), "State"},

    {KeyTable::kDownNodes, kHostlist, "DownNodes"},
    {KeyTable::kDownNodes, kNodeStates, "State"},
    {KeyTable::kDownNodes, kAnyText, "Reason"},

    {KeyTable::kTopology, Pattern(R"([^,\[\]]+)", "one name"), "SwitchName BlockName+2311"},
    {KeyTable::kTopology, kHostlist, "Nodes Switches"},
    {KeyTable::kTopology, k32Bits, "LinkSpeed"},
    {KeyTable::kTopology, kAnyWord, "BlockSizes+2311"},

    {KeyTable::kGres, kHostlist, "NodeName"},
    {KeyTable::kGres, kAnyWord, "Name Type Flags"},
    {KeyTable::kGres, kAbsolute, "File MultipleFiles"},
    {KeyTable::kGres, Pattern(R"([-\d,\[\]]+)", "numbers and ranges, such as 0,4-7"),
     "Cores Links"},
    {KeyTable::kGres, Pattern(R"(\d{1,18}[kmgtp]?)", "a count such as 4 or 10G"), "Count"},
    {KeyTable::kGres, ListOf("nvml nvidia rsmi oneapi nrt off"), "AutoDetect"},

    {KeyTable::kJobContainer, kHostlist, "NodeName"},
    {KeyTable::kJobContainer, Pattern("none|/.*", "an absolute path, or none"), "BasePath"},
    {KeyTable::kJobContainer, kAbsolute,
     "CloneNSEpilog+2411 CloneNSScript+2411 Dirs+2302 InitScript"},
    {KeyTable::kJobContainer, k32Bits, "CloneNSEpilog_Wait+2411 CloneNSScript_Wait+2411"},
    {KeyTable::kJobContainer, kYesOrNo, "AutoBasePath EntireStepInNS+2411 Shared+2302"},
};

struct OtherName {
  KeyTable table;
  const char* name;
  // The key of today, or advice.
  const char* instead;
};

constexpr OtherName kRenamedKeys[] = {
    {KeyTable::kSlurm, "AcctGatherInfinibandType", "AcctGatherInterconnectType"},
    {KeyTable::kSlurm, "SbcastParameters", "BcastParameters"},
    {KeyTable::kNode, "Feature", "Features"},
    {KeyTable::kNode, "Procs", "CPUs"},
    {KeyTable::kGres, "CPUs", "Cores"},
    {KeyTable::kGres, "Files", "File"},
    {KeyTable::kGres, "Link", "Links"},
};

constexpr OtherName kDisplacedKeys[] = {
    {KeyTable::kSlurm, "AccountingStorageLoc", "nothing, since Slurm has dropped it"},
    {KeyTable::kSlurm, "AccountingStoreJobComment", "AccountingStoreFlags: job_comment"},
    {KeyTable::kSlurm, "BackupAddr", "slurmctld_host"},
    {KeyTable::kSlurm, "BackupController", "slurmctld_host"},
    {KeyTable::kSlurm, "ControlAddr", "slurmctld_host"},
    {KeyTable::kSlurm, "ControlMachine", "slurmctld_host"},
    {KeyTable::kSlurm, "CryptoType", "CredType"},
    {KeyTable::kSlurm, "DownNodes", "down_nodes"},
    {KeyTable::kSlurm, "FastSchedule",
     "nothing, or SlurmdParameters: config_overrides for the value 2"},
    {KeyTable::kSlurm, "NodeName", "nodes"},
    {KeyTable::kSlurm, "NodeSet", "nodesets"},
    {KeyTable::kSlurm, "PartitionName", "partitions"},
    {KeyTable::kSlurm, "SallocDefaultCommand", "LaunchParameters: use_interactive_step"},
    {KeyTable::kPartition, "Priority", "PriorityTier and PriorityJobFactor"},
};

SlurmKey KeyFromToken(const std::string& token, const ValueRule& rule) {
  size_t mark = token.find_first_of("+-*");
  SlurmKey key{.name = token.substr(0, mark), .rule = rule};
  for (; mark != std::string::npos; mark = token.find_first_of("+-*", mark + 1)) {
    const int number = std::atoi(token.c_str() + mark + 1);
    Version& bound = token[mark] == '+'   ? key.since
                     : token[mark] == '-' ? key.until
                                          : key.repeats_since;
    bound = {number / 100, number % 100};
  }
  return key;
}

std::string Folded(absl::string_view name) {
  return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"_", ""}}));
}

struct KeyIndex {
  std::vector<SlurmKey> keys;
  std::map<std::string, size_t> by_name;
};

const KeyIndex& IndexOf(KeyTable table) {
  static const auto* const indexes = [] {
    auto* all = new std::map<KeyTable, KeyIndex>;
    for (const KeyGroup& group : kKeyGroups) {
      KeyIndex& index = (*all)[group.table];
      for (const absl::string_view token : absl::StrSplit(group.names, ' ')) {
        index.keys.push_back(KeyFromToken(std::string(token), group.rule));
        index.by_name[Folded(index.keys.back().name)] = index.keys.size() - 1;
      }
    }
    return all;
  }();
  return indexes->at(table);
}

}  // namespace

const std::vector<SlurmKey>& KeysIn(KeyTable table) { return IndexOf(table).keys; }

const SlurmKey* FindKey(KeyTable table, absl::string_view name) {
  const KeyIndex& index = IndexOf(table);
  const auto found = index.by_name.find(Folded(name));
  return found == index.by_name.end() ? nullptr : &index.keys[found->second];
}

const SlurmKey* FindRenamedKey(KeyTable table, absl::string_view name) {
  for (const OtherName& old : kRenamedKeys) {
    if (old.table == table && absl::EqualsIgnoreCase(old.name, name)) {
      return FindKey(table, old.instead);
    }
  }
  return nullptr;
}

std::string WhyNoKey(KeyTable table, absl::string_view name) {
  if (absl::StartsWithIgnoreCase(name, "include")) {
    return "no other file can be included; declare its lines, or name it as a source";
  }
  for (const OtherName& old : kDisplacedKeys) {
    if (old.table == table && absl::EqualsIgnoreCase(old.name, name)) {
      return absl::StrCat("is not taken here; in its place use ", old.instead);
    }
  }
  std::vector<std::string> names;
  for (const SlurmKey& key : KeysIn(table)) names.push_back(key.name);
  const std::string nearest = NearestSpelling(name, names);
  return nearest.empty() ? "unknown key" : "unknown key; did you mean " + nearest + "?";
}

}  // namespace mgmt::slurm
