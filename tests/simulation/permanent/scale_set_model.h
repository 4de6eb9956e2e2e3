// Instance pools, cluster networks and GPU memory clusters, behind the contracts of effects.h.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "reconcilers/effects.h"
#include "tests/simulation/journal.h"

namespace mgmt::simulation {

class CloudWorld;

class ScaleSetWorld {
 public:
  struct Template {
    // What its instances are tagged with. Another controller's has no tags of ours.
    Instance tags;
    v1::Offer offer;
    absl::Time created_at;
  };

  struct Member {
    std::string id;
    // While the set's list of members shows it.
    absl::Time listed_from;
    absl::Time listed_until = absl::InfiniteFuture();
  };

  struct Set {
    std::string id;
    // Our tag. Empty on another controller's set.
    std::string name;
    v1::Form form = v1::INSTANCE_POOL;
    v1::Offer offer;
    std::string group;
    std::string template_id;
    bool adopted = false;
    v1::ScaleSetState::Phase phase = v1::ScaleSetState::STEADY;
    int size = 0;
    int version = 0;
    std::vector<Member> members;
    // Of the change that is under way.
    int change = 0;
    int to_launch = 0;
    absl::Time hangs_until = absl::InfinitePast();
    bool is_new = false;
    std::optional<Failure> failure;
    absl::Time failed_at;
    absl::Time created_at;
    absl::Time ended_at = absl::InfiniteFuture();

    bool live() const { return phase < v1::ScaleSetState::ENDING; }
  };

  // What a set does about a member that it lacks. OCI's forms differ, and none is documented.
  enum class Gap { kStays, kIsRefilled, kLowersTheSize };

  ScaleSetWorld(Timeline& timeline, Journal& journal, CloudWorld& cloud)
      : timeline_(timeline), journal_(journal), cloud_(cloud) {}

  Outcome Handle(const EnsureScaleSet& ensure);
  Outcome Handle(const ReadScaleSet& read);
  Outcome Handle(const ResizeScaleSet& resize);
  Outcome Handle(const RemoveMember& remove);
  Outcome Handle(const ExplainScaleSet& explain);
  Outcome Handle(const DeleteScaleSet& end);
  Outcome Handle(const DeleteTemplates& end);
  void NoteEnd(const std::string& instance);
  void ForgetTokens() { tokens_.clear(); }

  // From outside.
  const Set& Plant(v1::Form form, const v1::Offer& offer, const std::vector<std::string>& members);
  void AllowAdoption(const std::string& id) { sets_.at(id).adopted = true; }
  void Resize(const std::string& id, int size);
  void Delete(const std::string& id) { End(sets_.at(id)); }
  void Attach(const std::string& id, const std::string& instance);
  void Detach(const std::string& id, const std::string& instance);

  const std::map<std::string, Set>& all() const { return sets_; }
  const std::map<std::string, Template>& templates() const { return templates_; }
  // The truth, oldest first.
  std::vector<std::string> LiveMembers(const Set& set) const;

  Gap gap = Gap::kStays;
  absl::Duration listed_after_end = absl::Hours(1);

 private:
  Set& Add(v1::Form form, const v1::Offer& offer);
  std::string AddTemplate(const ScaleSetRef& ref);
  Set* Visible(const std::string& id);
  // Null for one that is not found.
  Set* ToChange(const std::string& id);
  std::vector<std::string> Listed(const Set& set) const;
  absl::Duration Lag();
  void Change(Set& set, bool launches);
  void Scale(Set& set);
  void ContinueAfter(Set& set, absl::Duration delay);
  void Launch(Set& set);
  void LeaveGap(Set& set);
  void End(Set& set);
  void AwaitEnd(Set& set);

  Timeline& timeline_;
  Journal& journal_;
  CloudWorld& cloud_;
  std::map<std::string, Set> sets_;
  std::map<std::string, Template> templates_;
  int template_count_ = 0;
  struct Token {
    std::string request;
    std::string template_id;
    std::string set;
  };
  std::map<std::string, Token> tokens_;
};

}  // namespace mgmt::simulation
