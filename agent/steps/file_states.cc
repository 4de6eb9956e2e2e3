#include "agent/steps/file_states.h"

#include "absl/strings/match.h"
#include "agent/block.h"
#include "base/status.h"

namespace mgmt::agent::steps {
namespace {

BlockMarks MarksOf(const std::string& block) {
  return {.begin = absl::StrCat("# BEGIN mgmt ", block, ": this block is overwritten\n"),
          .end = absl::StrCat("# END mgmt ", block, "\n")};
}

}  // namespace

absl::StatusOr<FileState> WantedState(const v1::HostAction::File& file, const FileState& found,
                                      const Attempt& attempt) {
  const bool is_block = !file.block().empty();
  if (file.absent()) return is_block ? WithoutBlock(found, file.block()) : FileState{};
  const bool inherits = is_block && found.kind == FileState::Kind::kRegular;
  FileState state = inherits ? found : FileState{.kind = FileState::Kind::kRegular, .mode = 0644};
  if (!inherits || !file.owner().empty()) {
    ASSIGN_OR_RETURN(state.uid, attempt.FindUid(file.owner()));
  }
  if (!inherits || !file.group().empty()) {
    ASSIGN_OR_RETURN(state.gid, attempt.FindGid(file.group()));
  }
  if (file.mode() != 0) state.mode = file.mode() & 07777;
  if (is_block) {
    const BlockMarks marks = MarksOf(file.block());
    if (absl::StrContains(file.block(), '\n') ||
        absl::StrContains(file.content() + "\n", marks.end)) {
      return absl::InvalidArgumentError("a block in " + file.path() + " would end early");
    }
    state.content = WithBlock(state.content, marks, file.content(), file.block_first());
  } else if (!file.link().empty()) {
    state.kind = FileState::Kind::kLink;
    state.content = file.link();
    state.mode = 0;
  } else {
    state.content = file.content();
  }
  return state;
}

FileState WithoutBlock(FileState state, const std::string& block) {
  state.content = WithBlock(state.content, MarksOf(block), std::nullopt);
  return state;
}

std::string OurPartOf(const FileState& state, const std::string& block) {
  if (!block.empty()) return BlockOf(state.content, MarksOf(block)).value_or("none");
  return absl::StrCat(static_cast<int>(state.kind), " ", state.mode, " ", state.uid, " ", state.gid,
                      " ", state.content);
}

}  // namespace mgmt::agent::steps
