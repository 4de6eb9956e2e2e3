#include "daemon/clusters/images.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/digest.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/clusters/census.h"
#include "daemon/clusters/lookup.h"
#include "daemon/services/ask.h"

namespace mgmt::clusters {
namespace {

constexpr size_t kLongestImageName = 255;

// Letters, digits, '.', '_' and '-', as in OCIDs and shapes.
bool IsPlainWord(const std::string& text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  return !text.empty() && absl::ascii_isalpha(text.front()) && std::ranges::all_of(text, is_plain);
}

absl::StatusOr<std::set<Scope>> ImageScopes(const std::string& compartment, const View& view) {
  const std::set<Scope> declared = DeclaredScopes(view);
  if (compartment.empty()) {
    if (!declared.empty()) return declared;
    return absl::FailedPreconditionError("no type names a compartment, so give --compartment");
  }
  if (!compartment.starts_with("ocid1.") || !IsPlainWord(compartment)) {
    return absl::InvalidArgumentError("--compartment is not an OCID: " + OneLine(compartment, 200));
  }
  const auto own = std::ranges::find(declared, compartment, &Scope::project);
  if (own != declared.end()) return std::set{*own};
  return std::set{Scope{declared.empty() ? "" : declared.begin()->region, compartment}};
}

absl::StatusOr<Scope> OneImageScope(const std::string& compartment, const View& view) {
  ASSIGN_OR_RETURN(const std::set<Scope> scopes, ImageScopes(compartment, view));
  std::set<std::string> compartments;
  for (const Scope& scope : scopes) compartments.insert(scope.project);
  if (compartments.size() == 1) return *scopes.begin();
  return absl::InvalidArgumentError("--compartment must say which: the types name " +
                                    absl::StrJoin(compartments, ", "));
}

// The last segment of the object's name, whose own slashes a URL may have escaped.
std::string LastSegment(const std::string& url) {
  const std::string path = url.substr(0, url.find_first_of("?#"));
  std::string decoded;
  for (size_t i = 0; i < path.size(); ++i) {
    if (path[i] == '%' && i + 2 < path.size() && absl::ascii_isxdigit(path[i + 1]) &&
        absl::ascii_isxdigit(path[i + 2])) {
      decoded += static_cast<char>(std::stoi(path.substr(i + 1, 2), nullptr, 16));
      i += 2;
    } else {
      decoded += path[i];
    }
  }
  return decoded.substr(decoded.rfind('/') + 1);
}

absl::Status NoteImageEvent(const Caller& caller, const char* reason, const std::string& message) {
  return caller.parts.loop.Execute(caller.actor, [&](Context& context) {
    context.Note(reason, message);
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<v1::Image> FindImage(const std::string& word, const Scope& scope, Provider& cloud) {
  v1::Image named;
  named.set_id(word);
  if (word.starts_with("ocid1.image.") && IsPlainWord(word)) return named;
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, Ask(cloud, ListImages{scope}));
  std::vector<std::string> known;
  std::vector<std::string> ids;
  for (const v1::Image& image : images) {
    known.push_back(image.name());
    if (image.name() != word) continue;
    named = image;
    ids.push_back(image.id());
  }
  if (ids.empty()) return NoSuch("image", word, known);
  if (ids.size() == 1) return named;
  return absl::InvalidArgumentError("several images have that name, so give one of " +
                                    absl::StrJoin(ids, ", "));
}

absl::StatusOr<v1::ListImagesResponse> ReportImages(const Caller& caller,
                                                    const v1::ListImagesRequest& request) {
  const SharedSnapshot now = caller.snapshot();
  const View& view = now->view;
  ASSIGN_OR_RETURN(const std::set<Scope> scopes, ImageScopes(request.compartment(), view));
  std::map<std::string, v1::Image> images;
  for (const Scope& scope : scopes) {
    ASSIGN_OR_RETURN(const auto listed, Ask(caller.parts.cloud, ListImages{scope}));
    for (const v1::Image& image : listed) images[image.id()] = image;
  }
  std::map<std::string, Machines> users;
  view.All<v1::Machine>().ForEach([&](const std::string&, const v1::Machine& machine) {
    if (IsRefused(machine)) return;
    const std::string& seen = view.instances.Get(machine.status().instance_id()).instance.image;
    const std::string& id = seen.empty() ? machine.spec().offer().image() : seen;
    users[id].push_back(&machine);
    if (request.used()) images[id].set_id(id);
  });
  v1::ListImagesResponse response;
  for (const auto& [id, image] : images) {
    if (request.used() && !users.contains(id)) continue;
    v1::ListImagesResponse::Entry& entry = *response.add_images();
    *entry.mutable_image() = image;
    entry.set_nodes(HostlistOf(users[id]));
  }
  std::stable_sort(response.mutable_images()->pointer_begin(),
                   response.mutable_images()->pointer_end(), [](const auto* a, const auto* b) {
                     return NaturalLess(a->image().name(), b->image().name());
                   });
  return response;
}

absl::StatusOr<v1::ImportImageResponse> BeginImport(const Caller& caller,
                                                    const v1::ImportImageRequest& request) {
  // The URL may hold a secret, so no message or event repeats it.
  const std::string& url = request.url();
  if (!url.starts_with("https://") || url.find("/o/") == std::string::npos) {
    return absl::InvalidArgumentError(
        "--url must be that of an object, as in https://objectstorage.../n/.../b/.../o/NAME");
  }
  const std::string name = request.name().empty() ? LastSegment(url) : request.name();
  if (name.empty() || OneLine(name, kLongestImageName) != name) {
    return absl::InvalidArgumentError(absl::StrCat("the image needs a --name of 1 to ",
                                                   kLongestImageName, " printable ASCII letters"));
  }
  ASSIGN_OR_RETURN(const Scope scope,
                   OneImageScope(request.compartment(), caller.snapshot()->view));
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, Ask(caller.parts.cloud, ListImages{scope}));
  v1::ImportImageResponse response;
  response.set_compartment(scope.project);
  if (const auto old = std::ranges::find(images, name, &v1::Image::name); old != images.end()) {
    response.set_existed(true);
    *response.mutable_image() = *old;
    return response;
  }
  RETURN_IF_ERROR(NoteImageEvent(caller, "ImportRequested", "the image " + name));
  ASSIGN_OR_RETURN(*response.mutable_image(),
                   Ask(caller.parts.cloud, ImportImage{scope, url, name, RandomHex(16)}));
  return response;
}

absl::StatusOr<v1::Image> AllowShape(const Caller& caller,
                                     const v1::AddImageShapeRequest& request) {
  if (!IsPlainWord(request.shape())) {
    return absl::InvalidArgumentError("--shape is not a shape: " + OneLine(request.shape(), 100));
  }
  ASSIGN_OR_RETURN(const Scope scope,
                   OneImageScope(request.compartment(), caller.snapshot()->view));
  ASSIGN_OR_RETURN(const v1::Image image, FindImage(request.image(), scope, caller.parts.cloud));
  RETURN_IF_ERROR(
      Ask(caller.parts.cloud, AddImageShape{scope, image.id(), request.shape()}).status());
  RETURN_IF_ERROR(
      NoteImageEvent(caller, "ShapeAdded", absl::StrCat(request.shape(), " to ", image.id())));
  return image;
}

}  // namespace mgmt::clusters
