// Private DNS zones. They are only records: nothing in the sandbox resolves names with them.
#pragma once

#include <string>

#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// Adding one again changes nothing. Without a `name` it takes records of any domain.
Zone& AddZone(Cloud& cloud, const std::string& id, const std::string& name);

// The zone must have the record.
Json RecordJson(const Zone& zone, const Zone::Record& record);

}  // namespace mgmt::emulator
