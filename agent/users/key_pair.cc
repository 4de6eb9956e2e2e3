#include "agent/users/key_pair.h"

#include <openssl/evp.h>

#include <memory>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace mgmt::agent::users {
namespace {

std::string WireNumber(uint32_t number) {
  std::string bytes;
  for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(number >> shift);
  return bytes;
}

std::string WireText(const std::string& text) { return WireNumber(text.size()) + text; }

}  // namespace

// The format is that of OpenSSH's PROTOCOL.key. An ssh-keygen for each of a thousand homes would
// take seconds.
absl::StatusOr<KeyPair> MakeKeyPair(const std::string& comment) {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free);
  size_t size = 32;
  std::string seed(size, '\0');
  std::string point(size, '\0');
  const auto bytes = [](std::string& text) { return reinterpret_cast<unsigned char*>(&text[0]); };
  if (key == nullptr || EVP_PKEY_get_raw_private_key(key.get(), bytes(seed), &size) != 1 ||
      EVP_PKEY_get_raw_public_key(key.get(), bytes(point), &size) != 1) {
    return absl::InternalError("OpenSSL makes no Ed25519 key");
  }
  const std::string public_key = WireText("ssh-ed25519") + WireText(point);
  // The two equal numbers would tell a wrong passphrase, if there were one.
  std::string secret =
      WireNumber(0) + WireNumber(0) + public_key + WireText(seed + point) + WireText(comment);
  for (char padding = 1; secret.size() % 8 != 0; ++padding) secret += padding;
  const std::string encoded = absl::Base64Escape(
      std::string("openssh-key-v1") + '\0' + WireText("none") + WireText("none") + WireText("") +
      WireNumber(1) + WireText(public_key) + WireText(secret));

  constexpr char kLabel[] = " OPENSSH PRIVATE KEY-----\n";
  constexpr size_t kLineBytes = 70;
  KeyPair pair{absl::StrCat("-----BEGIN", kLabel),
               absl::StrCat("ssh-ed25519 ", absl::Base64Escape(public_key), " ", comment, "\n")};
  for (size_t at = 0; at < encoded.size(); at += kLineBytes) {
    absl::StrAppend(&pair.private_file, encoded.substr(at, kLineBytes), "\n");
  }
  absl::StrAppend(&pair.private_file, "-----END", kLabel);
  return pair;
}

}  // namespace mgmt::agent::users
