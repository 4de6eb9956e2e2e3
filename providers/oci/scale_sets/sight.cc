#include "providers/oci/scale_sets/sight.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "providers/oci/errors.h"

namespace mgmt::oci {
namespace {

// A new set can be missing from both a read and a listing for a moment.
constexpr absl::Duration kSecondLookDelay = absl::Seconds(15);

Failure NoSetForm() { return {Failure::Kind::kInvalid, "this form of cluster has no scale sets"}; }

// A pool's members have a `state`, in mixed case.
std::string MemberState(const Json& row) {
  const std::string state = absl::AsciiStrToUpper(TextOf(row, "state"));
  return state.empty() ? StateOf(row) : state;
}

bool IsWholeSet(const Json& object, const SetAddress& address) {
  return TextOf(object, "id") == address.id && !StateOf(object).empty();
}

Next ReadMembers(Sight sight, const Json& holder, const std::string& etag, const WithSight& then) {
  const SetForm& form = *sight.holder.form;
  if (!IsWholeSet(holder, sight.holder) || !NumberOf(holder, "size"))
    return UnreadableReply(form.get);
  sight.holder_object = holder;
  sight.state.set_size(CountOf(holder, "size"));
  sight.state.set_version(etag);
  if (PhaseOf(holder) != v1::ScaleSetState::STEADY)
    sight.state.set_phase(v1::ScaleSetState::CHANGING);

  Call call = sight.holder.To(form.list_members, "GET", "/instances");
  if (&form == FormOf(v1::INSTANCE_POOL)) call.query["compartmentId"] = sight.holder.scope.project;
  return ListRows(
      std::move(call), [](const Json& row) { return MemberState(row) != "TERMINATED"; },
      [sight, then](const std::vector<Json>& rows) {
        Sight whole = sight;
        for (const Json& row : rows) {
          if (MemberState(row) == "TERMINATING") {
            ++whole.leaving;
          } else {
            whole.state.add_members(TextOf(row, "id"));
          }
        }
        return then(whole);
      });
}

Next TakeSet(const SetAddress& set, const HttpReply& reply, const WithSight& then) {
  Sight sight{.set = set, .set_etag = reply.Header("etag"), .holder = set};
  sight.set_object = ParseJson(reply.body);
  if (!IsWholeSet(sight.set_object, set)) return UnreadableReply(set.form->get);
  sight.state.set_phase(PhaseOf(sight.set_object));
  if (sight.over()) return then(sight);
  if (!set.form->has_inner_pool())
    return ReadMembers(sight, sight.set_object, sight.set_etag, then);

  sight.holder = {FormOf(v1::INSTANCE_POOL), set.scope, InnerPoolOf(sight.set_object)};
  if (sight.holder.id.empty())
    return sight.steady() ? Next(UnreadableReply(set.form->get)) : then(sight);
  return Do({sight.holder.To(sight.holder.form->get), [sight, then](const HttpReply& pool) {
               return ReadMembers(sight, ParseJson(pool.body), pool.Header("etag"), then);
             }});
}

Next GetSet(const SetAddress& set, bool second_look, const WithSight& then);

// A 404 may mean forbidden. A whole listing shows that it does not, and OCI forgets only what has
// ended.
Next SeekInListing(const SetAddress& set, const Failure& missing, bool second_look,
                   const WithSight& then) {
  return ListRows(
      ListSetsCall(*set.form, set.scope),
      [id = set.id](const Json& row) { return TextOf(row, "id") == id; },
      [=](const std::vector<Json>& rows) -> Next {
        if (rows.empty() && !second_look) return GetSet(set, /*second_look=*/true, then);
        Sight sight{.set = set, .holder = set};
        sight.state.set_phase(rows.empty() ? v1::ScaleSetState::ENDED : PhaseOf(rows.front()));
        if (!sight.over()) return missing;
        return then(sight);
      });
}

Next GetSet(const SetAddress& set, bool second_look, const WithSight& then) {
  return Do({.call = set.To(set.form->get),
             .on_success = [=](const HttpReply& reply) { return TakeSet(set, reply, then); },
             .on_failure = [=](const Failure& failure, int status) -> Next {
               if (status != 404) return failure;
               return SeekInListing(set, failure, second_look, then);
             },
             .delay = second_look ? kSecondLookDelay : absl::ZeroDuration()});
}

}  // namespace

bool Sight::Has(const std::string& instance_id) const {
  return std::find(state.members().begin(), state.members().end(), instance_id) !=
         state.members().end();
}

Failure Sight::NotNow(absl::string_view predicate) const {
  return {Failure::Kind::kUnavailable,
          OneLine(absl::StrCat("the ", set.form->noun, " ", predicate))};
}

Failure Sight::Busy() const {
  return NotNow(over() ? "is ending or has ended" : "is still busy with a change");
}

Call Sight::Update(const Json& details) const {
  Call call = holder.To(holder.form->update, "PUT");
  call.body = DumpJson(details);
  call.if_match = state.version();
  return call;
}

Next Look(const ScaleSetRef& set, const WithSight& then) {
  const SetForm* form = FormOf(set.form);
  if (form == nullptr) return NoSetForm();
  if (set.id.empty()) {
    return Failure{Failure::Kind::kInvalid, absl::StrCat("the ", form->noun, " has no id yet")};
  }
  return GetSet({form, ScopeOfOffer(set.offer), set.id}, /*second_look=*/false, then);
}

Next FindSet(const ScaleSetRef& set, const Context& context,
             std::function<Next(const std::string& id)> then) {
  const SetForm* form = FormOf(set.form);
  if (form == nullptr) return NoSetForm();
  return ListRows(
      ListSetsCall(*form, ScopeOfOffer(set.offer)),
      [set, &context](const Json& row) {
        return BelongsTo(row, set, context) && !IsOver(PhaseOf(row));
      },
      [then = std::move(then)](const std::vector<Json>& rows) {
        return then(rows.empty() ? "" : TextOf(rows.front(), "id"));
      },
      [form](const Failure& failure, int) -> Next {
        return WithHint(
            failure,
            absl::StrCat("check that the IAM policy lets the controller manage ", form->noun, "s"));
      });
}

bool BelongsTo(const Json& resource, const ScaleSetRef& set, const Context& context) {
  return TagOf(resource, kControllerTag) == context.options.controller_id && !set.name.empty() &&
         TagOf(resource, kSetTag) == set.name;
}

Json TagsOf(const ScaleSetRef& set, const Context& context) {
  Json tags = {{kControllerTag, context.options.controller_id}, {kSetTag, set.name}};
  SetIfGiven(tags, kClusterTag, set.offer.cluster());
  return tags;
}

}  // namespace mgmt::oci
