// Every emulated tool is a hard link to this program, which asks the sandbox what to print. It uses
// only the C library, so that it starts at once.
#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "sandbox/hardware/shims/protocol.h"

namespace mgmt::hardware {
namespace {

void CopyInto(int from, FILE* to) {
  char block[65536];
  for (ssize_t count = 0; (count = read(from, block, sizeof block)) > 0;) {
    fwrite(block, 1, count, to);
  }
  close(from);
}

void WriteRequest(FILE* request, int folder, const char* tool, char** arguments) {
  CopyInto(openat(folder, kHostKeyFile, O_RDONLY), request);
  fprintf(request, "%c%s%c%u%c", 0, tool, 0, geteuid(), 0);
  const char* file = "";
  for (char** word = arguments; word[0] != nullptr && word[1] != nullptr; ++word) {
    for (const char* flag : kFileFlags) {
      if (*file == 0 && strcmp(word[0], flag) == 0) file = word[1];
    }
  }
  CopyInto(open(file, O_RDONLY), request);
  for (const char* name : kToolVariables) {
    const char* value = getenv(name);
    fprintf(request, "%c%s", 0, value != nullptr ? value : "");
  }
  for (char** word = arguments; *word != nullptr; ++word) fprintf(request, "%c%s", 0, *word);
}

// Null if the sandbox does not answer. The caller frees it.
char* Ask(int folder, const char* tool, char** arguments, size_t& size) {
  sockaddr_un address{.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, kToolSocket);
  const int connection = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(connection, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return nullptr;
  }
  FILE* request = fdopen(dup(connection), "w");
  WriteRequest(request, folder, tool, arguments);
  fclose(request);
  shutdown(connection, SHUT_WR);
  char* text = nullptr;
  FILE* reply = open_memstream(&text, &size);
  CopyInto(connection, reply);
  fclose(reply);
  return text;
}

int PassOn(const char* tool, char** argv) {
  struct stat self{};
  stat("/proc/self/exe", &self);
  const char* search = getenv("PATH");
  char* rest = strdup(search != nullptr ? search : "");
  while (const char* folder = strsep(&rest, ":")) {
    char path[PATH_MAX];
    struct stat other{};
    if (snprintf(path, sizeof path, "%s/%s", folder, tool) < PATH_MAX && stat(path, &other) == 0 &&
        (other.st_ino != self.st_ino || other.st_dev != self.st_dev)) {
      execv(path, argv);
    }
  }
  fprintf(stderr, "%s: the sandbox does not emulate this, and has no such program\n", tool);
  return 127;
}

int RunTool(char** argv) {
  char path[PATH_MAX] = {};
  if (readlink("/proc/self/exe", path, sizeof path - 1) < 0) return 126;
  char* tool = strrchr(path, '/');
  *tool++ = 0;
  const int folder = openat(open(path, O_PATH | O_CLOEXEC), "..", O_PATH | O_CLOEXEC);
  while (true) {
    size_t size = 0;
    char* reply = Ask(folder, tool, argv + 1, size);
    char next = 0;
    int exit_code = 0;
    long pause = 0;
    size_t printed = 0;
    // The first byte is the status of the request.
    if (size == 0 || sscanf(reply + 1, "%c%d %ld %zu", &next, &exit_code, &pause, &printed) != 4) {
      fprintf(stderr, "%s: the sandbox does not answer\n", tool);
      return 126;
    }
    const timespec delay{.tv_sec = pause / 1000, .tv_nsec = pause % 1000 * 1'000'000};
    if (pause > 0) nanosleep(&delay, nullptr);
    if (Next{next} == Next::kPassOn) return PassOn(tool, argv);
    if (Next{next} != Next::kRepeat) {
      const char* output = strchr(reply + 1, '\n') + 1;
      while (fwrite(output, 1, printed, stdout) > 0 && Next{next} == Next::kFlood) continue;
      fflush(stdout);
      fwrite(output + printed, 1, reply + size - output - printed, stderr);
      return exit_code;
    }
    free(reply);
  }
}

}  // namespace
}  // namespace mgmt::hardware

int main(int, char** argv) { return mgmt::hardware::RunTool(argv); }
