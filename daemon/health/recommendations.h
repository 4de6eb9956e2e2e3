// `mgmt recommendations`: what would help each node, and having it done.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "daemon/nodes/subject.h"
#include "daemon/services/parts.h"
#include "mgmt/v1/healing.pb.h"

namespace mgmt::healing {

// In natural order, and without free hosts. A node whose remedy is under way has none.
absl::StatusOr<v1::Recommendations> FindRecommendations(const v1::RecommendRequest& request,
                                                        const Scene& scene);

// Also carries them out, unless the request only lists or is a dry run.
absl::StatusOr<v1::Recommendations> Recommend(const v1::RecommendRequest& request,
                                              const Parts& parts, const std::string& actor);

// For the shapes of the permanent clusters. It asks the cloud.
void AddFreeHosts(const Parts& parts, v1::Recommendations& recommendations);

}  // namespace mgmt::healing
