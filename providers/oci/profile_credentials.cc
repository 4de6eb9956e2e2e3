#include "base/status.h"
#include "base/text.h"
#include "providers/oci/config_file.h"
#include "providers/oci/credentials.h"
#include "providers/oci/endpoints.h"

namespace mgmt::oci {
namespace {

class ProfileCredentials : public Credentials {
 public:
  ProfileCredentials(Profile profile, Signer signer)
      : profile_(std::move(profile)), signer_(std::move(signer)) {}

  void Get(std::function<void(const Result&)> use) override {
    const absl::Status status = FollowTokenFile();
    if (!status.ok())
      return use(Failure{Failure::Kind::kUnauthenticated, OneLine(status.message())});
    use(Identity{signer_, profile_.region, profile_.tenancy});
  }

  bool Rejected(const std::string& key_id) override {
    return FollowTokenFile().ok() && signer_.key_id != key_id;
  }

 private:
  // Oracle's CLI renews a session by rewriting the token, and on a new login the key as well.
  absl::Status FollowTokenFile() {
    ASSIGN_OR_RETURN(const std::string key_id, ReadKeyId(profile_));
    if (key_id == signer_.key_id) return absl::OkStatus();
    ASSIGN_OR_RETURN(signer_, LoadSigner(profile_));
    return absl::OkStatus();
  }

  const Profile profile_;
  Signer signer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Credentials>> MakeProfileCredentials(
    const v1::OciSettings& settings) {
  ASSIGN_OR_RETURN(Profile profile, LoadProfile(settings));
  ASSIGN_OR_RETURN(Signer signer, LoadSigner(profile));
  RETURN_IF_ERROR(ServiceOrigin(settings, Service::kCore, profile.region).status());
  return std::make_unique<ProfileCredentials>(std::move(profile), std::move(signer));
}

}  // namespace mgmt::oci
