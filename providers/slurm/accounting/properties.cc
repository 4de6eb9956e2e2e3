#include "providers/slurm/accounting/properties.h"

#include <algorithm>
#include <map>

namespace mgmt::slurm::accounting {
namespace {

using Sharing = Property::Scope;

std::vector<Property> WithLimits(std::vector<Property> own) {
  const Property limits[] = {
      {"qos", "QosLevel", kNames},
      {"default_qos", "DefaultQOS", kName},
      {"fairshare", "Fairshare", kShares, "1"},
      {"priority", "Priority", kCount},
      {"grp_jobs", "GrpJobs", kCount},
      {"grp_jobs_accrue", "GrpJobsAccrue", kCount},
      {"grp_submit_jobs", "GrpSubmitJobs", kCount},
      {"grp_tres", "GrpTRES", kTres},
      {"grp_tres_mins", "GrpTRESMins", kTres},
      {"grp_tres_run_mins", "GrpTRESRunMins", kTres},
      {"grp_wall", "GrpWall", kMinutes},
      {"max_jobs", "MaxJobs", kCount},
      {"max_jobs_accrue", "MaxJobsAccrue", kCount},
      {"max_submit_jobs", "MaxSubmitJobs", kCount},
      {"max_tres_mins_per_job", "MaxTRESMinsPerJob", kTres},
      {"max_tres_per_job", "MaxTRESPerJob", kTres},
      {"max_tres_per_node", "MaxTRESPerNode", kTres},
      {"max_wall_duration_per_job", "MaxWallDurationPerJob", kMinutes},
  };
  own.insert(own.end(), std::begin(limits), std::end(limits));
  return own;
}

Property Choice(const char* key, const char* column, Property::Type type,
                std::optional<std::string> unset, std::vector<std::string> choices,
                Sharing scope = Sharing::kEntry) {
  return {key, column, type, std::move(unset), scope, std::move(choices)};
}

std::vector<Property> QosProperties() {
  return {
      {"description", "Description", kText, std::nullopt},
      Choice("flags", "Flags", kChoices, "",
             {"DenyOnLimit", "EnforceUsageThreshold", "NoDecay", "NoReserve", "OverPartQOS",
              "PartitionMaxNodes", "PartitionMinNodes", "PartitionTimeLimit", "Relative",
              "RequiresReservation", "UsageFactorSafe"}),
      {"grace_time", "GraceTime", kSeconds, "0"},
      {"grp_jobs", "GrpJobs", kCount},
      {"grp_jobs_accrue", "GrpJobsAccrue", kCount},
      {"grp_submit_jobs", "GrpSubmitJobs", kCount},
      {"grp_tres", "GrpTRES", kTres},
      {"grp_tres_mins", "GrpTRESMins", kTres},
      {"grp_tres_run_mins", "GrpTRESRunMins", kTres},
      {"grp_wall", "GrpWall", kMinutes},
      {"max_jobs_per_account", "MaxJobsPerAccount", kCount},
      {"max_jobs_per_user", "MaxJobsPerUser", kCount},
      {"max_submit_jobs_per_account", "MaxSubmitJobsPerAccount", kCount},
      {"max_submit_jobs_per_user", "MaxSubmitJobsPerUser", kCount},
      {"max_tres_mins", "MaxTRESMinsPerJob", kTres},
      {"max_tres_per_account", "MaxTRESPerAccount", kTres},
      {"max_tres_per_job", "MaxTRESPerJob", kTres},
      {"max_tres_per_node", "MaxTRESPerNode", kTres},
      {"max_tres_per_user", "MaxTRESPerUser", kTres},
      {"max_tres_run_mins_per_account", "MaxTRESRunMinsPA", kTres},
      {"max_tres_run_mins_per_user", "MaxTRESRunMinsPU", kTres},
      {"max_wall", "MaxWallDurationPerJob", kMinutes},
      {"min_prio_threshold", "MinPrioThresh", kCount},
      {"min_tres_per_job", "MinTRESPerJob", kTres},
      {"preempt", "Preempt", kNames},
      {"preempt_exempt_time", "PreemptExemptTime", kSpan},
      Choice("preempt_mode", "PreemptMode", kChoices, "cluster",
             {"cluster", "cancel", "gang", "requeue", "suspend", "within"}),
      {"priority", "Priority", kCount, "0"},
      {"usage_factor", "UsageFactor", kFactor, "1"},
      {"usage_threshold", "UsageThreshold", kFactor},
  };
}

// Its times are a Schedule.
std::vector<Property> ReservationProperties() {
  return {
      {"accounts", "Accounts", kTokens},
      {"users", "Users", kTokens},
      {"groups", "Groups", kTokens},
      {"burst_buffer", "BurstBuffer", kPhrase},
      {"features", "Features", kPhrase},
      {"licenses", "Licenses", kLicenses},
      Choice("flags", "Flags", kReservationFlags, "",
             {"ANY_NODES",  "DAILY",        "FIRST_CORES",
              "FLEX",       "HOURLY",       "IGNORE_JOBS",
              "MAGNETIC",   "MAINT",        "NO_HOLD_JOBS_AFTER",
              "OVERLAP",    "PART_NODES",   "PURGE_COMP",
              "REPLACE",    "REPLACE_DOWN", "STATIC_ALLOC",
              "TIME_FLOAT", "USER_DELETE",  "WEEKDAY",
              "WEEKEND",    "WEEKLY"}),
      {"core_cnt", "CoreCnt", kCount, std::nullopt},
      {"node_cnt", "NodeCnt", kCount, std::nullopt},
      {"nodes", "Nodes", kHostlist, std::nullopt},
      {"partition_name", "PartitionName", kPhrase, std::nullopt},
      {"tres", "TRES", kTres, std::nullopt},
  };
}

}  // namespace

const std::vector<Property>& PropertiesOf(Kind kind) {
  static const auto* const table = new std::map<Kind, std::vector<Property>>{
      {Kind::kFederation, {}},
      {Kind::kCluster,
       {{"federation", "Federation", kName},
        {"features", "Features", kNames},
        Choice("fed_state", "FedState", kChoice, std::nullopt,
               {"active", "inactive", "drain", "drain_remove"}),
        Choice("flags", "Flags", kChoices, std::nullopt, {"External"})}},
      {Kind::kQos, QosProperties()},
      {Kind::kAccount,
       WithLimits({{"parent_name", "Parent", kName, "root"},
                   {"description", "Description", kText, std::nullopt, Sharing::kDatabase},
                   {"organization", "Organization", kText, std::nullopt, Sharing::kDatabase}})},
      {Kind::kUser,
       WithLimits({{"default_account", "DefaultAccount", kName, std::nullopt, Sharing::kCluster},
                   Choice("admin_level", "AdminLevel", kChoice, "None",
                          {"None", "Operator", "Administrator"}, Sharing::kDatabase),
                   Choice("coordinator", "Coordinator", kChoice, "false",
                          {"true", "false", "ignored"}, Sharing::kAccount)})},
      {Kind::kLicense,
       {{"count", "Count", kCount, std::nullopt},
        {"description", "Description", kText, std::nullopt},
        {"server_type", "ServerType", kText}}},
      {Kind::kShare, {{"percent_allowed", "PercentAllowed", kCount, std::nullopt}}},
      {Kind::kReservation, ReservationProperties()},
  };
  return table->at(kind);
}

const Property& PropertyOf(Kind kind, absl::string_view key) {
  return *std::ranges::find_if(PropertiesOf(kind),
                               [&](const Property& property) { return property.key == key; });
}

}  // namespace mgmt::slurm::accounting
