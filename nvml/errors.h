// The values of NVML's nvmlReturn_t that we tell apart.
#pragma once

namespace mgmt::nvml {

inline constexpr int kInvalidArgument = 2;
inline constexpr int kNotSupported = 3;
inline constexpr int kNoPermission = 4;
inline constexpr int kInsufficientPower = 8;
inline constexpr int kDriverNotLoaded = 9;
inline constexpr int kInterruptIssue = 11;
inline constexpr int kLibraryNotFound = 12;
inline constexpr int kFunctionNotFound = 13;
inline constexpr int kGpuIsLost = 15;
inline constexpr int kResetRequired = 16;
inline constexpr int kVersionMismatch = 18;
inline constexpr int kArgumentVersionMismatch = 25;
inline constexpr int kDeprecated = 26;

}  // namespace mgmt::nvml
