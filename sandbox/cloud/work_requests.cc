#include "sandbox/cloud/work_requests.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "sandbox/cloud/api.h"

namespace mgmt::emulator {
namespace {

std::string Spelled(Cloud& cloud, const std::string& state) {
  if (!cloud.faults.On("mixed-case-states")) return state;
  std::string mixed;
  for (absl::string_view word : absl::StrSplit(state, '_')) {
    absl::StrAppend(&mixed, word.substr(0, 1), absl::AsciiStrToLower(word.substr(1)));
  }
  return mixed;
}

Json WorkRequestSummary(Cloud& cloud, const WorkRequest& work) {
  return {{"id", work.id},
          {"operationType", work.operation},
          {"status", Spelled(cloud, work.status)},
          {"compartmentId", work.resource->compartment},
          {"percentComplete", work.status == "SUCCEEDED" ? 100.0 : 0.0},
          {"timeAccepted", work.time_accepted},
          {"timeStarted", work.time_accepted},
          {"timeFinished", work.time_finished.empty() ? Json() : Json(work.time_finished)}};
}

// The kind that an OCID names.
std::string EntityType(const Resource& resource) {
  const std::vector<std::string> parts = absl::StrSplit(resource.id, '.');
  return parts.at(1);
}

std::string EntityUri(const Resource& resource) {
  static const std::map<std::string, std::string> kCollections = {
      {"instance", "instances"},
      {"instancepool", "instancePools"},
      {"clusternetwork", "clusterNetworks"},
      {"computegpumemorycluster", "computeGpuMemoryClusters"},
      {"image", "images"}};
  return absl::StrCat("/20160918/", kCollections.at(EntityType(resource)), "/", resource.id);
}

Result GetWorkRequest(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const WorkRequest* work, Named(cloud.work_requests, call));
  Json json = WorkRequestSummary(cloud, *work);
  const std::string action = work->status == "SUCCEEDED" ? work->action : "IN_PROGRESS";
  for (const Resource* resource : {work->resource, work->part}) {
    if (resource == nullptr) continue;
    json["resources"].push_back({{"actionType", Spelled(cloud, action)},
                                 {"entityType", EntityType(*resource)},
                                 {"identifier", resource->id},
                                 {"entityUri", EntityUri(*resource)}});
  }
  return Reply{{.body = Serialize(json)}};
}

Result ListWorkRequests(Cloud& cloud, const Call& call) {
  const auto wanted = [&](const WorkRequest& work) {
    return (call.Wants("resourceId", work.resource->id) ||
            (work.part != nullptr && call.Wants("resourceId", work.part->id))) &&
           call.Wants("compartmentId", work.resource->compartment);
  };
  return Page(cloud, call, cloud.work_requests, wanted,
              [&](const WorkRequest& work) { return Serialize(WorkRequestSummary(cloud, work)); });
}

Result ListWorkRequestErrors(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const WorkRequest* work, Named(cloud.work_requests, call));
  std::vector<Json> errors;
  if (!work->error.ok()) {
    errors.push_back({{"code", CodeOf(work->error)},
                      {"message", std::string(work->error.message())},
                      {"timestamp", work->time_finished}});
  }
  return PageOfJson(cloud, call, errors);
}

// Nothing here writes a log, and in OCI a launch does not either.
Result ListWorkRequestLogs(Cloud& cloud, const Call& call) {
  RETURN_IF_ERROR(Named(cloud.work_requests, call).status());
  return PageOfJson(cloud, call, {});
}

}  // namespace

WorkRequest& StartWork(Cloud& cloud, const std::string& operation, const Resource& resource,
                       const std::string& action) {
  return cloud.work_requests.Add({.id = cloud.NewId("coreservicesworkrequest"),
                                  .operation = operation,
                                  .resource = &resource,
                                  .action = action,
                                  .time_accepted = cloud.Timestamp()});
}

void FinishWork(Cloud& cloud, WorkRequest& work, const absl::Status& outcome) {
  if (!work.time_finished.empty()) return;
  work.status = outcome.ok() ? "SUCCEEDED" : "FAILED";
  work.time_finished = cloud.Timestamp();
  work.error = outcome;
}

void CancelWork(Cloud& cloud, WorkRequest& work) {
  if (!work.time_finished.empty()) return;
  work.status = "CANCELED";
  work.time_finished = cloud.Timestamp();
}

std::vector<Operation> WorkRequestOperations() {
  return {
      {"GetWorkRequest", "GET /20160918/workRequests/{}", GetWorkRequest},
      {"ListWorkRequests", "GET /20160918/workRequests", ListWorkRequests,
       "compartmentId* resourceId limit page"},
      {"ListWorkRequestErrors", "GET /20160918/workRequests/{}/errors", ListWorkRequestErrors,
       "limit page sortOrder"},
      {"ListWorkRequestLogs", "GET /20160918/workRequests/{}/logs", ListWorkRequestLogs,
       "limit page sortOrder"},
  };
}

}  // namespace mgmt::emulator
