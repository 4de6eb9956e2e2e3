#include "agent/block.h"

#include "absl/strings/str_cat.h"

namespace mgmt::agent {
namespace {

std::string WithLastLineEnded(std::string text) {
  if (!text.empty() && text.back() != '\n') text += '\n';
  return text;
}

}  // namespace

std::optional<std::string> BlockOf(const std::string& text, const BlockMarks& marks) {
  const std::string lines = WithLastLineEnded(text);
  const size_t begin = lines.find(marks.begin);
  const size_t end = lines.find(marks.end, begin);
  if (end == std::string::npos) return std::nullopt;
  return lines.substr(begin + marks.begin.size(), end - begin - marks.begin.size());
}

std::string WithBlock(std::string text, const BlockMarks& marks,
                      std::optional<absl::string_view> lines, bool first) {
  if (!lines && text.find(marks.begin) == std::string::npos) return text;
  text = WithLastLineEnded(std::move(text));
  const std::string block =
      lines ? absl::StrCat(marks.begin, WithLastLineEnded(std::string(*lines)), marks.end) : "";
  const size_t begin = text.find(marks.begin);
  if (begin == std::string::npos) return first ? block + text : text + block;
  // Without its end mark, nothing after the first mark is known to be ours.
  const size_t end = text.find(marks.end, begin);
  const size_t size =
      end == std::string::npos ? marks.begin.size() : end + marks.end.size() - begin;
  return text.replace(begin, size, block);
}

}  // namespace mgmt::agent
