#include "tests/sandbox/cloud/caller.h"

#include <httplib.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/digest.h"
#include "base/files.h"

namespace mgmt::emulator::test {
namespace {

std::string RsaSha256(const std::string& key_pem, const std::string& text) {
  BIO* bio = BIO_new_mem_buf(key_pem.data(), static_cast<int>(key_pem.size()));
  EVP_PKEY* key = PEM_read_bio_PrivateKey(bio, nullptr, nullptr, nullptr);
  EVP_MD_CTX* context = EVP_MD_CTX_new();
  std::string signature(EVP_PKEY_get_size(key), '\0');
  size_t size = signature.size();
  EVP_DigestSignInit(context, nullptr, EVP_sha256(), nullptr, key);
  EVP_DigestSign(context, reinterpret_cast<unsigned char*>(signature.data()), &size,
                 reinterpret_cast<const unsigned char*>(text.data()), text.size());
  EVP_MD_CTX_free(context);
  EVP_PKEY_free(key);
  BIO_free(bio);
  return signature;
}

std::unique_ptr<Emulator> StartIn(const std::string& dir, Options options) {
  options.dir = dir;
  options.calls_file = dir + "/calls.jsonl";
  return Must(Emulator::Start(options));
}

}  // namespace

Connection::Connection(const std::string& url, const std::string& ca_file)
    : client_(std::make_shared<httplib::Client>(url)) {
  if (!ca_file.empty()) client_->set_ca_cert_path(ca_file);
  client_->set_keep_alive(true);
  client_->set_tcp_nodelay(true);
  client_->set_url_encode(false);
  client_->set_read_timeout(60);
}

Answer Connection::Send(const Request& request) {
  httplib::Request out;
  out.method = request.method;
  out.path = request.target;
  out.body = request.body;
  out.headers = {request.headers.begin(), request.headers.end()};
  // The library adds this one to an empty body, even when it is there.
  if (out.body.empty()) out.headers.erase("content-length");
  const httplib::Result result = client_->send(out);
  if (!result) return {};
  Answer answer{result->status, result->body, json::parse(result->body, nullptr, false)};
  for (const auto& [name, value] : result->headers) {
    answer.headers[absl::AsciiStrToLower(name)] = value;
  }
  return answer;
}

std::string HttpDate(absl::Time time) {
  return absl::FormatTime("%a, %d %b %Y %T GMT", time, absl::UTCTimeZone());
}

Request Signer::Sign(Request request, std::string listed) const {
  std::string usual = "date (request-target) host";
  request.headers.insert({{"date", HttpDate(absl::Now())}, {"host", "iaas.example.test"}});
  if (request.method == "POST" || request.method == "PUT" || request.method == "PATCH") {
    usual += " content-length content-type x-content-sha256";
    std::string digest(SHA256_DIGEST_LENGTH, '\0');
    EVP_Digest(request.body.data(), request.body.size(), reinterpret_cast<uint8_t*>(digest.data()),
               nullptr, EVP_sha256(), nullptr);
    request.headers.insert({{"content-length", std::to_string(request.body.size())},
                            {"content-type", "application/json"},
                            {"x-content-sha256", absl::Base64Escape(digest)}});
  }
  if (listed.empty()) listed = usual;
  Pairs values = request.headers;
  values["(request-target)"] = absl::AsciiStrToLower(request.method) + " " + request.target;
  std::vector<std::string> lines = absl::StrSplit(absl::AsciiStrToLower(listed), ' ');
  for (std::string& line : lines) line += ": " + values.at(line);
  request.headers["authorization"] =
      absl::StrCat(R"(Signature keyId=")", key_id, R"(",algorithm="rsa-sha256", signature=")",
                   absl::Base64Escape(RsaSha256(key_pem, absl::StrJoin(lines, "\n"))),
                   R"(",headers=")", listed, R"(",version="1")");
  return request;
}

json LaunchBody(const json& patch) {
  json body = {{"availabilityDomain", kDomain},
               {"compartmentId", kCompartment},
               {"shape", kFlex},
               {"shapeConfig", {{"ocpus", 4}}},
               {"sourceDetails", {{"sourceType", "image"}, {"imageId", kImage}}},
               {"createVnicDetails", {{"subnetId", kSubnet}}}};
  body.merge_patch(patch);
  return body;
}

Rig::Rig(Options options)
    : cloud(StartIn(dir.path(), std::move(options))),
      connection(cloud->endpoint(), cloud->ca_file()) {
  cloud->DeclareCompartment(kCompartment);
  cloud->DeclareAvailabilityDomain(kDomain);
  cloud->DeclareAvailabilityDomain(kOtherDomain);
  cloud->DeclareImage(kImage);
  Must(cloud->DeclareSubnet(kSubnet));
  Must(cloud->WriteConfig(dir / "config"));
  const std::string text = Must(ReadFile(dir / "config"));
  Pairs config = absl::StrSplit(text.substr(text.find('\n') + 1), absl::ByAnyChar("=\n"));
  signer = {absl::StrCat(config["tenancy"], "/", config["user"], "/", config["fingerprint"]),
            Must(ReadFile(config["key_file"]))};
}

std::string Rig::Launch(const json& patch) {
  const Answer answer = TryLaunch(patch);
  INFO(answer.text);
  REQUIRE(answer.status == 200);
  return answer.body["id"];
}

std::string Rig::State(const std::string& id) {
  return Get(kInstances + "/" + id).body.value("lifecycleState", "");
}

bool Rig::Reaches(const std::string& id, const std::string& state) {
  return Eventually([&] { return State(id) == state; });
}

std::vector<json> Rig::Pages(const std::string& target) {
  std::vector<json> pages;
  for (std::string page;;) {
    Answer answer = Get(target + page);
    REQUIRE(answer.status == 200);
    pages.push_back(answer.body);
    if (!answer.headers.contains("opc-next-page")) return pages;
    page = "&page=" + answer.headers["opc-next-page"];
  }
}

void Rig::Fault(const std::string& name, const Pairs& settings) {
  Must(cloud->SetFault(name, settings));
}

std::vector<json> Rig::Calls() const {
  std::string text = Must(ReadFile(dir / "calls.jsonl"));
  // A line may be half written.
  text.resize(text.rfind('\n') + 1);
  std::vector<json> calls;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    calls.push_back(json::parse(line));
  }
  return calls;
}

}  // namespace mgmt::emulator::test
