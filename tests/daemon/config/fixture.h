// A small cluster file to vary, and a cloud that knows a few shapes.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "daemon/config/cluster_file.h"
#include "tests/support/testing.h"

namespace mgmt::config {

// Text that is appended to it starts on line 15.
inline constexpr char kSmallFile[] = R"(queues:
  - name: cpu
    instance_types:
      - name: flex
        shape: VM.Standard.E5.Flex
        permanent: false
        stand_alone: true
        rdma_enabled: false
        hostname_convention: Cpu
        availability_domain: Uocm:PHX-AD-1
        private_subnet_id: ocid1.subnet.oc1.phx.a
        image_id: ocid1.image.oc1.phx.a
        target_compartment_id: ocid1.compartment.oc1..a
        instance_pool_ocpus: 8
)";

inline absl::StatusOr<v1::Hardware> DescribeKnownShape(const v1::Offer& offer) {
  v1::Hardware hardware;
  hardware.set_sockets(1);
  hardware.set_threads_per_core(offer.smt() ? 2 : 1);
  if (offer.shape().starts_with("VM.Standard.E")) {
    hardware.set_cores_per_socket(offer.cores());
    hardware.set_memory_gb(offer.memory_gb() > 0 ? offer.memory_gb() : offer.cores() * 16);
  } else if (offer.shape().starts_with("BM.GPU.")) {
    hardware.set_cores_per_socket(112);
    hardware.set_memory_gb(2048);
    hardware.set_gpu_model(offer.shape().substr(7, 4));
    hardware.set_gpus(offer.shape().back() - '0');
  } else {
    return absl::InvalidArgumentError("no such shape");
  }
  return hardware;
}

inline Declared Accepted(const std::string& content) {
  return testing::Must(ReadClusterFile("c.yaml", content, {DescribeKnownShape}));
}

inline std::string Refusal(const std::string& content) {
  const absl::Status status = ReadClusterFile("c.yaml", content, {DescribeKnownShape}).status();
  CAPTURE(status.ToString());
  CHECK(absl::IsInvalidArgument(status));
  return std::string(status.message());
}

inline std::string Replaced(const std::string& text, const std::string& from,
                            const std::string& to) {
  REQUIRE(absl::StrContains(text, from));
  return absl::StrReplaceAll(text, {{from, to}});
}

// The small file with more lines for its type.
inline std::string WithKeys(const std::string& lines) {
  return absl::StrCat(kSmallFile, "        ", absl::StrReplaceAll(lines, {{"\n", "\n        "}}));
}

}  // namespace mgmt::config
