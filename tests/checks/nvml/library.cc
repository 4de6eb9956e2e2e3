// A libnvidia-ml.so.1 with one GPU, which lacks most functions as an old driver does. It hangs
// while the file that TEST_NVML_HANG names is there.
#include <unistd.h>

#include <cstdlib>

extern "C" {

int nvmlInit_v2() {
  const char* file = getenv("TEST_NVML_HANG");
  while (file != nullptr && access(file, F_OK) == 0) usleep(50000);
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 1;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned, void**) { return 0; }

// The bus follows 16 characters and the domain.
int nvmlDeviceGetPciInfo_v3(void*, unsigned* info) {
  info[5] = 0x9b;
  return 0;
}

int nvmlDeviceGetCurrPcieLinkWidth(void*, unsigned* width) {
  *width = 8;
  return 0;
}
}
