#include <openssl/ec.h>
#include <openssl/evp.h>

#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "providers/oci/config_file.h"
#include "providers/oci/endpoints.h"
#include "providers/oci/signing.h"
#include "tests/providers/oci/fixtures.h"

namespace mgmt::oci {
namespace {

std::string Authorize(HttpRequest request, bool signs_host = true) {
  const Signer signer{"t/u/f", Must(PrivateKey::FromPem(ToPem(TestKey()), "")), signs_host};
  request.origin = "https://iaas.eu-paris-1.oraclecloud.com";
  Must(SignRequest(signer, absl::FromUnixSeconds(1'709'434'085), request));
  REQUIRE(request.headers.back().first == "authorization");
  return request.headers.back().second;
}

void AppendToConfig(const TempDir& dir, const std::string& text) {
  Must(WriteFile(dir / "config", Must(ReadFile(dir / "config")) + text));
}

std::string StartupError(const v1::OciSettings& settings) {
  return std::string(MakeProvider(TestOptions(settings)).status().message());
}

TEST_CASE("A read is signed over its date, target and host") {
  const std::string header = Authorize({.target = "/20160918/shapes?a=B%3AC"});
  const std::string text =
      "date: Sun, 03 Mar 2024 02:48:05 GMT\n"
      "(request-target): get /20160918/shapes?a=B%3AC\n"
      "host: iaas.eu-paris-1.oraclecloud.com";
  CHECK_CONTAINS(header.substr(0, header.find("signature=")),
                 "Signature version=\"1\",headers=\"date (request-target) host\",keyId=\"t/u/f\","
                 "algorithm=\"rsa-sha256\",");
  CHECK(SignatureCovers(header, text));
  CHECK(!SignatureCovers(header, text + "\n"));
}

TEST_CASE("A POST is signed over its body as well, and the call for a token without its host") {
  const HttpRequest request{.method = "POST", .target = "/v1/x", .body = "abc"};
  const std::string start = "date: Sun, 03 Mar 2024 02:48:05 GMT\n(request-target): post /v1/x\n";
  const std::string end =
      "content-length: 3\ncontent-type: application/json\n"
      "x-content-sha256: ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=";
  CHECK(
      SignatureCovers(Authorize(request), start + "host: iaas.eu-paris-1.oraclecloud.com\n" + end));
  CHECK(SignatureCovers(Authorize(request, /*signs_host=*/false), start + end));
}

TEST_CASE("Each realm and service has its own host name") {
  v1::OciSettings settings;
  const auto origin = [&](Service service, const char* region) {
    return Must(ServiceOrigin(settings, service, region));
  };
  CHECK(origin(Service::kCore, "us-ashburn-1") == "https://iaas.us-ashburn-1.oraclecloud.com");
  CHECK(origin(Service::kCore, "PHX") == "https://iaas.us-phoenix-1.oraclecloud.com");
  CHECK(origin(Service::kLimits, "fra") == "https://limits.eu-frankfurt-1.oci.oraclecloud.com");
  CHECK(origin(Service::kDns, "phx") == "https://dns.us-phoenix-1.oci.oraclecloud.com");
  CHECK(origin(Service::kEvents, "phx") == "https://events.us-phoenix-1.oci.oraclecloud.com");
  CHECK(origin(Service::kFederation, "iad") == "https://auth.us-ashburn-1.oraclecloud.com");
  CHECK(origin(Service::kCore, "us-luke-1") == "https://iaas.us-luke-1.oraclegovcloud.com");
  CHECK(origin(Service::kCore, "ric") == "https://iaas.us-gov-ashburn-1.oraclegovcloud.com");
  CHECK(origin(Service::kCore, "ltn") == "https://iaas.uk-gov-london-1.oraclegovcloud.uk");
  CHECK(origin(Service::kLimits, "eu-madrid-2") == "https://limits.eu-madrid-2.oci.oraclecloud.eu");
  CHECK(origin(Service::kCore, "ap-chiyoda-1") == "https://iaas.ap-chiyoda-1.oraclecloud8.com");
  CHECK(origin(Service::kCore, "xx-new-1") == "https://iaas.xx-new-1.oraclecloud.com");
  settings.set_realm_domain("realm.test");
  CHECK(origin(Service::kFederation, "xx-new-1") == "https://auth.xx-new-1.realm.test");
  settings.set_endpoint("https://gateway.test:443/");
  CHECK(origin(Service::kLimits, "phx") == "https://gateway.test");
}

TEST_CASE("A region cannot put anything but a name into the host") {
  const char* region = GENERATE("", "zzz", "other.test/us-1", "us-phoenix-1 ", "a-b@c");
  CHECK_CONTAINS(ServiceOrigin({}, Service::kCore, region).status().message(), "not an OCI region");
}

TEST_CASE("Each form of an RSA key loads") {
  const bool pkcs1 = GENERATE(false, true);
  const std::string passphrase = GENERATE("", "open=sesame #1");
  const TempDir dir;
  const v1::OciSettings settings = WriteTestProfile(dir);
  const std::string pem = ToPem(TestKey(), pkcs1, passphrase) + "OCI_API_KEY\n";
  Must(WriteFile(dir / "key.pem", "\xEF\xBB\xBF" + absl::StrReplaceAll(pem, {{"\n", "\r\n"}})));
  AppendToConfig(dir, "pass_phrase=" + passphrase);
  CHECK(Must(LoadSigner(Must(LoadProfile(settings)))).key_id ==
        "ocid1.tenancy.oc1..t/ocid1.user.oc1..u/" + TestFingerprint());
}

TEST_CASE("A profile inherits from DEFAULT, in a file with a byte-order mark and CRLF") {
  const TempDir dir;
  const ScopedVariable home("HOME", dir.path());
  const ScopedVariable region("OCI_REGION", "eu-paris-1");
  Must(WriteFile(dir / "config",
                 "\xEF\xBB\xBF[lab]\r\n  user = lab-user \r\n# user=no\r\npassphrase=a=b\r\n\r\n"
                 "[DEFAULT]\r\nuser=u\r\ntenancy=t\r\nfingerprint=AB:CD\r\nkey_file=~/k.pem\r\n"));
  v1::OciSettings settings;
  settings.set_config_file("~/config");
  settings.set_profile("lab");
  const Profile profile = Must(LoadProfile(settings));
  CHECK(Must(ReadKeyId(profile)) == "t/lab-user/ab:cd");
  CHECK(profile.passphrase == "a=b");
  CHECK(profile.key_file == dir / "k.pem");
  CHECK(profile.region == "eu-paris-1");
  settings.set_region("iad");
  CHECK(Must(LoadProfile(settings)).region == "iad");
}

TEST_CASE("OCI_CONFIG_FILE counts only when the home folder has no config") {
  const TempDir dir;
  const ScopedVariable home("HOME", dir.path());
  const ScopedVariable variable("OCI_CONFIG_FILE", dir / "config");
  CHECK_CONTAINS(LoadProfile({}).status().message(), "no OCI credentials");
  WriteTestProfile(dir);
  CHECK_CONTAINS(Must(LoadProfile({})).description, dir / "config");
  Must(MakeDirectories(dir / ".oci"));
  std::filesystem::copy(dir / "config", dir / ".oci/config");
  CHECK_CONTAINS(Must(LoadProfile({})).description, dir / ".oci/config");
}

TEST_CASE("Each fault of a key has its own message") {
  const TempDir dir;
  const v1::OciSettings settings = WriteTestProfile(dir);
  const auto error_with = [&](const std::string& pem) {
    Must(WriteFile(dir / "key.pem", pem));
    return StartupError(settings);
  };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> curve(EVP_EC_gen("P-256"),
                                                                  EVP_PKEY_free);
  CHECK(error_with(ToPem(TestKey())).empty());
  CHECK_CONTAINS(error_with(""), "is not a private key");
  CHECK_CONTAINS(error_with("ssh-rsa AAAA"), "is not a private key");
  CHECK_CONTAINS(error_with(ToPem(curve.get())), "is not an RSA key");
  CHECK_CONTAINS(error_with(ToPem(TestKey(), false, "right")), "no pass_phrase is given");
  AppendToConfig(dir, "pass_phrase=wrong\nfingerprint=00:11\n");
  CHECK_CONTAINS(StartupError(settings), "the pass_phrase is wrong");
  CHECK_CONTAINS(error_with(ToPem(TestKey())), TestFingerprint() + ", but the profile says 00:11");
  std::filesystem::remove(dir / "key.pem");
  CHECK_CONTAINS(StartupError(settings), "cannot read " + dir / "key.pem");
}

TEST_CASE("Each fault of the config file has its own message") {
  using Row = std::pair<std::string, std::string>;
  const auto [addition, expected] =
      GENERATE(Row{"user=\ntenancy=", "lacks user, tenancy"}, Row{"\nsecret", "config:8: expected"},
               Row{"key_content=x", "key_content is not allowed"}, Row{"user=\"u\"", "plain OCIDs"},
               Row{"region=phoenix", "'phoenix' is not an OCI region"},
               Row{"security_token_file=/dev/null", "holds no token"});
  const TempDir dir;
  const v1::OciSettings settings = WriteTestProfile(dir);
  AppendToConfig(dir, addition);
  CHECK_CONTAINS(StartupError(settings), expected);
}

TEST_CASE("Each wrong setting is named") {
  const TempDir dir;
  const auto error_with = [&](std::string* (v1::OciSettings::*field)(), const std::string& value) {
    v1::OciSettings settings = WriteTestProfile(dir);
    *(settings.*field)() = value;
    return StartupError(settings);
  };
  using Settings = v1::OciSettings;
  CHECK_CONTAINS(error_with(&Settings::mutable_auth, "key"), "oci.auth must be");
  CHECK_CONTAINS(error_with(&Settings::mutable_config_file, dir / "none"), "no OCI credentials");
  CHECK_CONTAINS(error_with(&Settings::mutable_profile, "default"), "did you mean DEFAULT?");
  CHECK_CONTAINS(error_with(&Settings::mutable_endpoint, "127.0.0.1:1"), "oci.endpoint");
  CHECK_CONTAINS(error_with(&Settings::mutable_endpoint, "http://127.0.0.1:1/20160918"), "no path");
  CHECK_CONTAINS(error_with(&Settings::mutable_ca_file, dir / "config"), "holds no certificate");
}

TEST_CASE("A session token wins over the user, and is read anew for each call") {
  ScriptedServer server(std::vector<Canned>{{200, "[]"}, {200, "[]"}, {401}});
  const TempDir dir;
  const v1::OciSettings settings = WriteTestProfile(dir, server.origin());
  AppendToConfig(dir, "security_token_file=" + dir / "token");
  Must(WriteFile(dir / "token", "first\n"));
  Driver driver(TestOptions(settings));
  driver.Succeed(ListInstances{kScope});
  Must(WriteFile(dir / "token", "second"));
  driver.Succeed(ListInstances{kScope});
  CHECK(driver.Fail(ListInstances{kScope}).kind == Kind::kUnauthenticated);
  REQUIRE(server.received().size() == 3);
  CHECK_CONTAINS(server.received()[0].headers["authorization"], "keyId=\"ST$first\"");
  CHECK_CONTAINS(server.received()[1].headers["authorization"], "keyId=\"ST$second\"");
}

}  // namespace
}  // namespace mgmt::oci
