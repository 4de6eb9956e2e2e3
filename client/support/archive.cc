#include "client/support/archive.h"

#include <zlib.h>

#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

namespace mgmt::client {
namespace {

constexpr size_t kTarBlock = 512;

}  // namespace

void Archive::Add(const std::string& folder, const std::string& name, const std::string& content) {
  std::string header(kTarBlock, '\0');
  const auto put = [&](size_t at, absl::string_view text) { text.copy(&header[at], 99); };
  // The fields of ustar: name, mode, owner, group, size, time, checksum and type, format, folder.
  put(0, name);
  put(100, "0000600");
  put(108, "0000000");
  put(116, "0000000");
  put(124, absl::StrFormat("%011o", content.size()));
  put(136, absl::StrFormat("%011o", absl::ToUnixSeconds(absl::Now())));
  put(148, "        0");
  put(257, "ustar");
  put(263, "00");
  put(345, folder);
  put(148, absl::StrFormat("%07o", std::accumulate(header.begin(), header.end(), 0)));
  tar_ += header;
  tar_ += content;
  tar_.append((kTarBlock - content.size() % kTarBlock) % kTarBlock, '\0');
}

absl::StatusOr<std::string> Archive::Compressed() const {
  std::string tar = tar_ + std::string(2 * kTarBlock, '\0');
  z_stream stream{};
  constexpr int kGzipWindow = MAX_WBITS + 16;
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, 8,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    return absl::ResourceExhaustedError("no memory to compress the bundle");
  }
  std::string packed(deflateBound(&stream, tar.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(tar.data());
  stream.avail_in = tar.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  const int outcome = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (outcome != Z_STREAM_END) return absl::InternalError("cannot compress the bundle");
  return packed;
}

}  // namespace mgmt::client
