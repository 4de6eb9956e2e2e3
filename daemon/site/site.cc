#include "daemon/site/site.h"

namespace mgmt {

v1::Site SiteOf(const Resources& resources) {
  v1::Site site;
  resources.All<v1::Section>().ForEach([&](const std::string&, const v1::Section& section) {
    site.MergeFromString(section.content());
  });
  return site;
}

}  // namespace mgmt
