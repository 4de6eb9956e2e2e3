#include "nvml/program.h"

asm(R"(
  .pushsection .rodata
mgmt_nvml_begin:
  .incbin "mgmt-nvml"
mgmt_nvml_end:
  .popsection
)");
extern "C" [[gnu::visibility("hidden")]] const char mgmt_nvml_begin[], mgmt_nvml_end[];

namespace mgmt::nvml {

absl::string_view Program() {
  return {mgmt_nvml_begin, static_cast<size_t>(&mgmt_nvml_end[0] - &mgmt_nvml_begin[0])};
}

}  // namespace mgmt::nvml
