// Trades the instance's certificate, from the metadata service, for a short-lived token.
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "providers/oci/credentials.h"
#include "providers/oci/endpoints.h"
#include "providers/oci/errors.h"
#include "providers/oci/json.h"

namespace mgmt::oci {
namespace {

constexpr char kDefaultMetadataUrl[] = "http://169.254.169.254/opc/v2";
constexpr absl::Duration kMetadataTimeout = absl::Seconds(5);
constexpr absl::Duration kRenewalLead = absl::Minutes(5);
constexpr absl::Duration kPauseBetweenEarlyRenewals = absl::Seconds(30);

constexpr char kLeafPath[] = "/identity/cert.pem";
constexpr char kLeafKeyPath[] = "/identity/key.pem";
constexpr char kIntermediatePath[] = "/identity/intermediate.pem";
constexpr char kRegionPath[] = "/instance/region";

// The metadata service's answers, by path.
using Documents = std::map<std::string, std::string>;

absl::StatusOr<std::string> TenancyOf(const Certificate& leaf) {
  for (const absl::string_view prefix : {"opc-tenant:", "opc-identity:"}) {
    for (absl::string_view value : leaf.subject) {
      if (absl::ConsumePrefix(&value, prefix)) return std::string(value);
    }
  }
  return absl::InvalidArgumentError("the instance's certificate names no tenancy");
}

struct TokenRequest {
  HttpRequest http;
  std::string tenancy;
};

absl::StatusOr<TokenRequest> MakeTokenRequest(const v1::OciSettings& settings,
                                              const Documents& documents,
                                              const PrivateKey& session_key) {
  const std::vector<Certificate> leaves = ParseCertificates(documents.at(kLeafPath));
  if (leaves.empty()) return absl::InvalidArgumentError("the metadata service gave no certificate");
  const Certificate& leaf = leaves.front();
  ASSIGN_OR_RETURN(const std::string tenancy, TenancyOf(leaf));
  const absl::StatusOr<PrivateKey> leaf_key = PrivateKey::FromPem(documents.at(kLeafKeyPath), "");
  if (!leaf_key.ok()) return Annotate(leaf_key.status(), kLeafKeyPath);

  Json body = {{"certificate", absl::Base64Escape(leaf.der)},
               {"publicKey", absl::Base64Escape(session_key.PublicDer())},
               {"fingerprintAlgorithm", "SHA256"}};
  for (const Certificate& intermediate : ParseCertificates(documents.at(kIntermediatePath))) {
    body["intermediateCertificates"].push_back(absl::Base64Escape(intermediate.der));
  }
  HttpRequest request{.method = "POST",
                      .target = absl::StrCat(BasePath(Service::kFederation), "/x509"),
                      .body = DumpJson(body)};
  ASSIGN_OR_RETURN(request.origin,
                   ServiceOrigin(settings, Service::kFederation, documents.at(kRegionPath)));
  const Signer signer{absl::StrCat(tenancy, "/fed-x509-sha256/", leaf.fingerprint), *leaf_key,
                      /*signs_host=*/false};
  RETURN_IF_ERROR(SignRequest(signer, absl::Now(), request));
  return TokenRequest{std::move(request), tenancy};
}

// A token that does not say when it ends is used until OCI refuses it.
absl::Time ExpiryOf(const std::string& token) {
  const std::vector<absl::string_view> parts = absl::StrSplit(token, '.');
  std::string claims;
  if (parts.size() == 3 && absl::WebSafeBase64Unescape(parts[1], &claims)) {
    if (const std::optional<double> seconds = NumberOf(ParseJson(claims), "exp")) {
      return absl::UnixEpoch() + absl::Seconds(*seconds);
    }
  }
  return absl::InfiniteFuture();
}

class InstancePrincipal : public Credentials {
 public:
  InstancePrincipal(v1::OciSettings settings, Url metadata, HttpClient& http)
      : settings_(std::move(settings)), metadata_(std::move(metadata)), http_(http) {}

  void Get(std::function<void(const Result&)> use) override {
    const absl::Time now = absl::Now();
    if (now >= expires_) {
      waiting_.push_back(std::move(use));
      return Renew();
    }
    use(*identity_);
    if (now >= renew_at_) {
      renew_at_ = now + kPauseBetweenEarlyRenewals;
      Renew();
    }
  }

  // A burst's refusals all name the old token, so only the first of them leads to a renewal.
  bool Rejected(const std::string& key_id) override {
    if (identity_ && identity_->signer.key_id == key_id) expires_ = absl::InfinitePast();
    return true;
  }

 private:
  void Renew() {
    if (std::exchange(renewing_, true)) return;
    Documents documents;
    if (!settings_.region().empty()) documents[kRegionPath] = settings_.region();
    FetchMissing(documents);
  }

  void FetchMissing(const Documents& documents) {
    for (const char* path : {kRegionPath, kLeafPath, kLeafKeyPath, kIntermediatePath}) {
      if (!documents.contains(path)) return Fetch(path, documents);
    }
    // Making a key takes long enough to hold up other calls.
    key_maker_ = std::jthread([this, documents] {
      http_.Post([this, documents, key = PrivateKey::Generate()] { AskForToken(documents, key); });
    });
  }

  void Fetch(const std::string& path, Documents documents) {
    http_.Perform({.origin = metadata_.origin,
                   .target = metadata_.path + path,
                   .headers = {{"authorization", "Bearer Oracle"}},
                   .timeout = kMetadataTimeout,
                   .bypass_proxy = true},
                  [this, path, documents = std::move(documents)](const HttpReply& reply) mutable {
                    if (!reply.ok()) {
                      return Fail(absl::StrCat(
                          "cannot read ", metadata_.origin, metadata_.path, path, " (",
                          reply.status == 0 ? reply.error : absl::StrCat("status ", reply.status),
                          "); outside an OCI instance, set oci.auth to api_key"));
                    }
                    documents[path] = std::string(absl::StripAsciiWhitespace(reply.body));
                    FetchMissing(documents);
                  });
  }

  void AskForToken(const Documents& documents, const absl::StatusOr<PrivateKey>& key) {
    if (!key.ok()) return Fail(key.status().message());
    const absl::StatusOr<TokenRequest> request = MakeTokenRequest(settings_, documents, *key);
    if (!request.ok()) return Fail(request.status().message());
    const Identity identity{{"", *key}, documents.at(kRegionPath), request->tenancy};
    http_.Perform(request->http,
                  [this, identity](const HttpReply& reply) { TakeToken(reply, identity); });
  }

  // The identity lacks only its key id.
  void TakeToken(const HttpReply& reply, Identity identity) {
    const absl::Time now = absl::Now();
    if (!reply.ok()) {
      const bool refused = reply.status / 100 == 4 && reply.status != 429;
      return Fail(ClassifyReply(reply, now).message,
                  refused ? Failure::Kind::kUnauthenticated : Failure::Kind::kUnavailable);
    }
    const std::string token = TextOf(ParseJson(reply.body), "token");
    if (!IsHeaderWord(token))
      return Fail("OCI's reply holds no token", Failure::Kind::kUnavailable);
    identity.signer.key_id = "ST$" + token;
    identity_ = std::move(identity);
    expires_ = ExpiryOf(token);
    renew_at_ = expires_ - std::min(kRenewalLead, (expires_ - now) / 2);
    log::Debug("renewed the instance principal's token",
               {{"opc-request-id", reply.Header("opc-request-id")}});
    Finish(*identity_);
  }

  void Fail(absl::string_view cause, Failure::Kind kind = Failure::Kind::kUnauthenticated) {
    const Failure failure{kind, OneLine(absl::StrCat("no instance principal token: ", cause))};
    log::Warn(failure.message);
    Finish(failure);
  }

  void Finish(const Result& result) {
    renewing_ = false;
    for (const auto& use : std::exchange(waiting_, {})) use(result);
  }

  const v1::OciSettings settings_;
  const Url metadata_;
  HttpClient& http_;
  // Set whenever expires_ lies ahead.
  std::optional<Identity> identity_;
  absl::Time expires_ = absl::InfinitePast();
  absl::Time renew_at_;
  bool renewing_ = false;
  std::vector<std::function<void(const Result&)>> waiting_;
  std::jthread key_maker_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Credentials>> MakeInstancePrincipal(const v1::OciSettings& settings,
                                                                   HttpClient& http) {
  const absl::StatusOr<Url> metadata =
      ParseUrl(settings.metadata_url().empty() ? kDefaultMetadataUrl : settings.metadata_url());
  if (!metadata.ok()) return Annotate(metadata.status(), "oci.metadata_url");
  // Any region serves to check the other settings before the instance's own is known.
  const std::string region = settings.region().empty() ? "phx" : settings.region();
  RETURN_IF_ERROR(ServiceOrigin(settings, Service::kFederation, region).status());
  return std::make_unique<InstancePrincipal>(settings, *metadata, http);
}

}  // namespace mgmt::oci
