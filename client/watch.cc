#include "client/watch.h"

#include <poll.h>
#include <unistd.h>

#include <iostream>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/output.h"
#include "client/table.h"

namespace mgmt::client {
namespace {

struct Frame {
  std::string out;
  std::string err;
  bool operator==(const Frame&) const = default;
};

absl::Status CaptureFrame(const std::function<absl::Status()>& show, Frame& frame) {
  std::ostringstream out;
  std::ostringstream err;
  std::streambuf* const real_out = std::cout.rdbuf(out.rdbuf());
  std::streambuf* const real_err = std::cerr.rdbuf(err.rdbuf());
  const absl::Status status = show();
  const bool away = absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
  if (away) PrintError(status.message());
  std::cout.rdbuf(real_out);
  std::cerr.rdbuf(real_err);
  frame = {out.str(), err.str()};
  return away ? absl::OkStatus() : status;
}

// The top of `text`, so that it does not scroll away.
std::string FirstScreen(const std::string& text, size_t height) {
  std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  if (height < 4 || lines.size() < height) return text;
  const size_t hidden = lines.size() - 1 - (height - 3);
  lines.resize(height - 3);
  return absl::StrCat(absl::StrJoin(lines, "\n"), "\nand ", hidden, " more lines\n");
}

}  // namespace

Options WatchingOptions(Watching* watching) {
  return {{"-w,--watch", "Keep showing the present state, until Ctrl-C", &watching->on},
          {.names = "--interval",
           .help = "How often --watch looks. Default: 2",
           .target = &watching->seconds,
           .value_name = "SECONDS",
           .least = 1,
           .most = 86'400}};
}

absl::Status Watch(const Watching& watching, const std::function<absl::Status()>& show) {
  if (!watching.on) return show();
  std::optional<Frame> shown;
  // With no events asked for, this wakes only when the reader has gone.
  pollfd output{.fd = STDOUT_FILENO};
  do {
    Frame frame;
    const absl::Status status = CaptureFrame(show, frame);
    if (!status.ok()) return status;
    if (frame == shown) continue;
    const bool screen = isatty(STDOUT_FILENO) != 0;
    std::cout << (screen ? "\033[H\033[2J" + FirstScreen(frame.out, ScreenOfOutput().height)
                         : frame.out)
              << std::flush;
    std::cerr << frame.err;
    shown = std::move(frame);
  } while (std::cout && poll(&output, 1, watching.seconds * 1000) <= 0);
  return absl::OkStatus();
}

}  // namespace mgmt::client
