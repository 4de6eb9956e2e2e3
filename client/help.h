// The words of --help, which man pages share.
#pragma once

#include <string>

#include "client/command_tree.h"

namespace mgmt::client {

// What follows the command's name, such as "(--nodes SET | --fields KEY=VALUE,...) [OPTIONS]".
std::string Synopsis(const Subcommand& command);

// Such as "-f, --file FILE".
std::string OptionHeading(const Option& option);

// Its help, with its choices.
std::string OptionHelp(const Option& option);

std::string HelpText(const CommandTree& tree, const Subcommand& command);

}  // namespace mgmt::client
