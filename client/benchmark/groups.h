// What the commands of benchmarks share.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "client/command.h"
#include "mgmt/v1/benchmarks.pb.h"

namespace mgmt::client {

Subcommands MeasureCommands();
Subcommands ResultCommands();
Subcommands RecipeCommands();

// Which nodes a command is for.
struct NodeChoice {
  v1::MeasureRequest request;
  int count = 0;

  bool empty() const;
  // --nodes, --fields, --cluster and --count.
  Options AsOptions();
};

// `take` sees each response.
absl::Status CallMeasure(const Invocation& call, const v1::MeasureRequest& request,
                         const std::function<void(const v1::MeasureResponse&)>& take);

void AddSetting(google::protobuf::RepeatedPtrField<v1::Setting>& settings, const std::string& key,
                const std::string& value);
// Empty where there is none.
std::string SettingOf(const v1::Benchmark& benchmark, const std::string& key);

std::string ShortId(const v1::Benchmark& benchmark);
void PrintBenchmark(const v1::Benchmark& benchmark);
void PrintBenchmarks(const Invocation& call, const v1::ListBenchmarksResponse& list);

}  // namespace mgmt::client
