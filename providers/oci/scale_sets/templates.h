// A scale set's templates are OCI's instance configurations. Their content cannot change, and a
// listing does not show it, so a tag holds its digest and that of the request that made it.
#pragma once

#include "providers/oci/operations.h"

namespace mgmt::oci {

struct Template {
  std::string id;
  // Our other templates of the set.
  std::vector<std::string> others;
};
using WithTemplate = std::function<Next(const Template&)>;

// Each try with the same token gets the same template, even if the daemon's settings have changed,
// so that the request which names it stays the same.
Next TemplateForNewSet(const ScaleSetRef& set, const std::string& retry_token,
                       const Context& context, const WithTemplate& then);

// One that follows the set's offer.
Next TemplateForGrowth(const ScaleSetRef& set, const std::string& retry_token,
                       const Context& context, const WithTemplate& then);

// Goes on whether or not OCI deletes them. What stays is deleted next time, or with the set.
Next DiscardTemplates(const ScaleSetRef& set, const std::vector<std::string>& ids,
                      std::function<Next()> then);

}  // namespace mgmt::oci
