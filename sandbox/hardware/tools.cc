#include "sandbox/hardware/tools.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace mgmt::hardware {

std::string Call::Parse(const Tool& as, const Words& arguments) {
  struct Flag {
    std::string name;
    bool has_value = false;
  };
  std::map<std::string, Flag> known;
  for (absl::string_view word : absl::StrSplit(as.flags, ' ', absl::SkipEmpty())) {
    const bool has_value = absl::ConsumeSuffix(&word, "=");
    const Words spellings = absl::StrSplit(word, ',');
    for (const std::string& spelling : spellings) known[spelling] = {spellings[0], has_value};
  }
  tool = as.name;
  flags.clear();
  operands.clear();
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (word->size() < 2 || !word->starts_with('-') ||
        (known.contains("...") && !operands.empty())) {
      operands.push_back(*word);
      continue;
    }
    const size_t equals = word->find('=');
    const auto flag = known.find(word->substr(0, equals));
    if (flag == known.end()) return *word;
    std::string& value = flags[flag->second.name];
    if (equals != std::string::npos) {
      if (!flag->second.has_value) return *word;
      value = word->substr(equals + 1);
    } else if (flag->second.has_value) {
      if (word + 1 == arguments.end()) return *word;
      value = *++word;
    }
  }
  return "";
}

std::string Call::Text(const std::string& flag, const std::string& otherwise) const {
  return Has(flag) ? flags.at(flag) : otherwise;
}

double Call::Number(const std::string& flag, double otherwise) const {
  if (!Has(flag)) return otherwise;
  std::string text = absl::AsciiStrToUpper(flags.at(flag));
  const size_t power = text.empty() ? 0 : absl::string_view("KMG").find(text.back()) + 1;
  if (power > 0) text.pop_back();
  double number = 0;
  if (!absl::SimpleAtod(text, &number) || !std::isfinite(number)) return -1;
  return number * std::pow(1024, power);
}

// The sandbox's own user is its machines' root.
bool Call::IsRoot() const { return request[kUidWord] == absl::StrCat(geteuid()); }

const std::vector<Tool>& Tools() {
  static const std::vector<Tool> kTools = [] {
    std::vector<Tool> all;
    for (const auto part : {NvidiaTools, AmdTools, NetworkTools, CollectiveTools, SystemTools}) {
      for (const Tool& tool : part()) all.push_back(tool);
    }
    return all;
  }();
  return kTools;
}

const Tool* FindTool(const std::string& name) {
  const auto found = std::ranges::find(Tools(), name, &Tool::name);
  return found == Tools().end() ? nullptr : &*found;
}

Printed Tamper(const std::string& does, Printed printed) {
  if (does == "hang") return {.takes = absl::Milliseconds(200), .next = Next::kRepeat};
  if (does == "fail") return Failure(139, "Segmentation fault");
  if (does == "vanish") return Failure(127, "No such file or directory");
  if (does == "flood") return {.out = std::string(4095, '#') + "\n", .next = Next::kFlood};
  if (does == "truncate") printed.out.resize(printed.out.size() / 2);
  if (does == "garble") {
    for (char& byte : printed.out) byte = static_cast<char>(byte * 37 + 11);
  }
  return printed;
}

Printed RunTool(Hosts& hosts, Host& host, const Words& request) {
  const Tool* tool = FindTool(request[kToolWord]);
  if (tool == nullptr || !tool->installed(host.model)) return {.next = Next::kPassOn};
  const std::string does = host.Tampering(tool->name);
  // These never get as far as doing anything.
  if (does == "hang" || does == "fail" || does == "vanish") return Tamper(does, {});
  Call call{hosts, host, request};
  const std::string refused = call.Parse(*tool, {request.begin() + kFirstArgument, request.end()});
  if (refused.empty()) return Tamper(does, tool->run(call));
  return Failure(2, absl::StrCat(tool->name, ": ", refused, " is not valid, or not emulated"));
}

}  // namespace mgmt::hardware
