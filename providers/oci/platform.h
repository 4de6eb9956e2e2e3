// An offer's size and firmware settings, in OCI's terms.
#pragma once

#include <optional>

#include "providers/oci/json.h"
#include "reconcilers/effects.h"

namespace mgmt::oci {

// For a flexible shape.
Json ShapeConfig(const v1::Offer& offer);

// Null when the offer leaves all as the shape has it.
Json PlatformConfig(const v1::Offer& offer);

// Set when the offer asks for a setting that its shape lacks.
std::optional<Failure> BiosFault(const v1::Offer& offer);

}  // namespace mgmt::oci
