// mgmt man
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/status.h"
#include "client/help.h"
#include "client/output.h"

namespace mgmt::client {
namespace {

// One line that roff prints as it is.
std::string Roff(absl::string_view text) {
  return "\\&" + absl::StrReplaceAll(text, {{"\\", "\\e"},
                                            {"-", "\\-"},
                                            {"'", "\\(aq"},
                                            {"`", "\\(ga"},
                                            {"~", "\\(ti"},
                                            {"^", "\\(ha"},
                                            {"\"", "\\(dq"}});
}

std::string PageName(const Subcommand& command) {
  return absl::StrReplaceAll(FullName(command), {{" ", "-"}});
}

void AppendManEntry(absl::string_view heading, absl::string_view help, std::string& page) {
  absl::StrAppend(&page, ".TP\n\\fB", Roff(heading), "\\fR\n", Roff(help), "\n");
}

// The commands that can be run, from the group down.
void CollectRunnable(const CommandTree& tree, const Subcommand& group,
                     std::vector<const Subcommand*>& found) {
  for (const Subcommand* child : tree.ChildrenOf(group)) {
    if (child->run) found.push_back(child);
    CollectRunnable(tree, *child, found);
  }
}

std::string ManPage(const CommandTree& tree, const Subcommand& command) {
  std::string page = absl::StrCat(
      ".TH ", Roff(absl::AsciiStrToUpper(PageName(command))).substr(2),
      " 1 \"\" \"hpc\\-mgmt " MGMT_VERSION "\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\n",
      PageName(command), " \\- ", Roff(command.help), "\n.SH SYNOPSIS\n\\fB",
      Roff(FullName(command)), "\\fR ", Roff(Synopsis(command)), "\n");
  std::vector<const Subcommand*> commands;
  CollectRunnable(tree, command, commands);
  if (!commands.empty()) page += ".SH COMMANDS\n";
  for (const Subcommand* inner : commands) {
    AppendManEntry(PageName(*inner) + "(1)", inner->help, page);
  }
  page += ".SH OPTIONS\n";
  CommonValues unused;
  for (const Option& option : OptionsOf(command, &unused)) {
    AppendManEntry(OptionHeading(option), OptionHelp(option), page);
  }
  if (!command.details.empty()) {
    page += ".SH NOTES\n.nf\n";
    for (const absl::string_view line : absl::StrSplit(command.details, '\n')) {
      page += Roff(line) + "\n";
    }
    page += ".fi\n";
  }
  if (!command.name.empty()) page += ".SH SEE ALSO\n\\fBmgmt\\fR(1)\n";
  return page;
}

// Returns how many it wrote.
absl::StatusOr<int> WriteManPages(const CommandTree& tree, const Subcommand& command,
                                  const std::string& folder) {
  RETURN_IF_ERROR(WriteFile(folder + "/" + PageName(command) + ".1", ManPage(tree, command)));
  int count = 1;
  for (const Subcommand* child : tree.ChildrenOf(command)) {
    ASSIGN_OR_RETURN(const int more, WriteManPages(tree, *child, folder));
    count += more;
  }
  return count;
}

absl::Status WriteManual(const std::string& folder) {
  if (folder.empty()) return UsageError("the folder's name is empty");
  const CommandTree tree(AllCommands());
  RETURN_IF_ERROR(MakeDirectories(folder));
  ASSIGN_OR_RETURN(const int count, WriteManPages(tree, *tree.Resolve({}).command, folder));
  PrintLine(absl::StrCat("Wrote ", count, " pages to ", folder, "."));
  return absl::OkStatus();
}

}  // namespace

Subcommands ManCommands() {
  const auto folder = std::make_shared<std::string>();
  return {{.name = "man",
           .help = "Write a man page for each command",
           .options = {{.names = "folder",
                        .help = "Where to, such as /usr/local/share/man/man1",
                        .target = folder.get(),
                        .required = true,
                        .completion = Completion::kFiles}},
           .run = [folder](const Invocation&) { return WriteManual(*folder); }}};
}

}  // namespace mgmt::client
