// What is known of shapes without asking. KnownHardware, of oci_provider.h, belongs here too.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "mgmt/v1/machine.pb.h"

namespace mgmt::oci {

std::vector<std::string> BuiltInShapeNames();

bool IsFlexible(absl::string_view shape);

// A flexible shape cannot be launched without a size, so an offer that gives none gets one OCPU.
int FlexibleOcpus(const v1::Offer& offer);

// An x86 OCPU is one core, as is that of the first Arm generation. Later ones have two.
int CoresPerOcpu(absl::string_view shape);

int ThreadsPerCore(const v1::Offer& offer);

// How many of a socket's cores the offer's firmware settings leave on.
int EnabledCores(const v1::Offer& offer, int cores_per_socket);

// The type of the shape's platformConfig, or empty for a shape that has none.
std::string PlatformType(absl::string_view shape);

}  // namespace mgmt::oci
