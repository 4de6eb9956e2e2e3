// mgmt nodes exec
#include "client/remote/node_call.h"
#include "client/shared_options.h"

namespace mgmt::client {
namespace {

constexpr char kExecDetails[] = R"(The command runs as root, once, with no input and no shell.
Nodes with the same output and exit status are shown together. mgmt exits 1
unless it succeeded on every node. An interrupt ends the commands that still
run. An event names the program, and mgmtd's log has the whole command line.

  mgmt nodes exec --nodes 'gpu-[1-8]' -- nvidia-smi -L
  mgmt nodes exec --fields cluster_name=train -- sh -c 'dmesg | grep Xid')";

struct ExecOptions {
  NodeTaskOptions task;
  std::vector<std::string> argv;
};

}  // namespace

Subcommands ExecCommands() {
  const auto options = std::make_shared<ExecOptions>();
  const Options exec = {{.names = "command",
                         .help = "The program and its arguments, after --",
                         .target = &options->argv,
                         .value_name = "WORD",
                         .required = true}};
  return {{.name = "nodes exec",
           .help = "Run a command on nodes, as root",
           .options = JoinOptions({SharedTaskOptions(options->task, "60s", "all"), exec}),
           .prints_data = true,
           .run =
               [options](const Invocation& call) {
                 return RunNodeTask(call, options->task, v1::NodeTask::RUN, options->argv);
               },
           .details = kExecDetails}};
}

}  // namespace mgmt::client
