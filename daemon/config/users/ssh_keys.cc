#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "daemon/config/users/people.h"

namespace mgmt::config {
namespace {

constexpr size_t kLongestKeyLine = 8000;

// With the number of fields in a key of that type.
constexpr std::pair<const char*, int> kKeyTypes[] = {{"ssh-ed25519", 2},
                                                     {"ssh-rsa", 3},
                                                     {"ecdsa-sha2-nistp256", 3},
                                                     {"ecdsa-sha2-nistp384", 3},
                                                     {"ecdsa-sha2-nistp521", 3},
                                                     {"sk-ssh-ed25519@openssh.com", 3},
                                                     {"sk-ecdsa-sha2-nistp256@openssh.com", 4}};

// sshd passes over a line that has any other.
constexpr Format kKeyOptions{
    "(((no-)?(agent-forwarding|port-forwarding|x11-forwarding|pty|user-rc|touch-required|"
    "verify-required)|restrict|cert-authority|"
    "(command|environment|expiry-time|from|permitlisten|permitopen|principals|tunnel)=\"\"),)+",
    "", 1000};

int FieldsOfKeyType(absl::string_view type) {
  for (const auto& [name, fields] : kKeyTypes) {
    if (type == name) return fields;
  }
  return 0;
}

// Takes the first word, and returns it with nothing between its quotes.
std::string TakeKeyWord(absl::string_view& line) {
  std::string word;
  bool quoted = false;
  for (; !line.empty() && (quoted || line[0] != ' '); line.remove_prefix(1)) {
    if (quoted && absl::StartsWith(line, "\\\"")) {
      line.remove_prefix(1);
    } else if (line[0] == '"' || !quoted) {
      quoted ^= line[0] == '"';
      word += line[0];
    }
  }
  line = absl::StripLeadingAsciiWhitespace(line);
  return word;
}

// A key is a row of fields, each after its length. The first is its type.
bool IsWholeKey(const std::string& type, const std::string& encoded) {
  std::string bytes;
  if (!absl::Base64Unescape(encoded, &bytes) || absl::Base64Escape(bytes) != encoded) return false;
  std::vector<absl::string_view> fields;
  for (absl::string_view rest = bytes; !rest.empty();) {
    if (rest.size() < 4) return false;
    size_t size = 0;
    for (const unsigned char byte : rest.substr(0, 4)) size = size << 8 | byte;
    if (size > rest.size() - 4) return false;
    fields.push_back(rest.substr(4, size));
    rest.remove_prefix(4 + size);
  }
  return std::ssize(fields) == FieldsOfKeyType(type) && fields[0] == type;
}

}  // namespace

absl::StatusOr<std::string> PublicKeyIn(absl::string_view line) {
  if (absl::StrContains(line, "PRIVATE KEY") || absl::StartsWith(line, "PuTTY-User-Key-File")) {
    return absl::InvalidArgumentError(
        "is a private key, which must stay with its owner; give the line of the .pub file");
  }
  if (line.size() > kLongestKeyLine || std::any_of(line.begin(), line.end(), absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError("must be one line of at most 8000 bytes, without tabs");
  }
  std::string type = TakeKeyWord(line);
  if (Fits(absl::AsciiStrToLower(type) + ",", kKeyOptions)) type = TakeKeyWord(line);
  if (FieldsOfKeyType(type) == 0) {
    return absl::InvalidArgumentError(
        "is not a line of authorized_keys, such as \"ssh-ed25519 AAAAC3... name\"; the types are "
        "Ed25519, ECDSA and RSA");
  }
  std::string key = TakeKeyWord(line);
  if (IsWholeKey(type, key)) return key;
  return absl::InvalidArgumentError("is cut short or damaged: it holds no " + type + " key");
}

}  // namespace mgmt::config
