// A map from strings whose copies cost one pointer and share what neither has changed.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

namespace mgmt {

// Each copy belongs to one thread, and different copies may be used at once. Iteration order is
// arbitrary, but the same on every run.
template <typename V>
class SharedMap {
 public:
  // Valid until this copy changes.
  const V* Find(const std::string& key) const {
    if (!root_) return nullptr;
    const auto& shard = (*root_)[ShardOf(key)];
    if (!shard) return nullptr;
    const auto at = LowerBound(*shard, key);
    return at != shard->end() && (*at)->first == key ? &(*at)->second : nullptr;
  }

  // A default value for a missing key.
  const V& Get(const std::string& key) const {
    static const V* const kMissing = new V();
    const V* found = Find(key);
    return found ? *found : *kMissing;
  }

  void Set(const std::string& key, V value) {
    auto entry = std::make_shared<const Entry>(key, std::move(value));
    Shard& shard = Own(Own(root_)[ShardOf(key)]);
    const auto at = LowerBound(shard, key);
    if (at != shard.end() && (*at)->first == key) {
      *at = std::move(entry);
    } else {
      shard.insert(at, std::move(entry));
      ++size_;
    }
  }

  void Erase(const std::string& key) {
    if (!Find(key)) return;
    Shard& shard = Own(Own(root_)[ShardOf(key)]);
    shard.erase(LowerBound(shard, key));
    --size_;
  }

  // Calls visit(key, value), which must not change this copy.
  template <typename Visit>
  void ForEach(Visit visit) const {
    if (size_ == 0) return;
    for (const auto& shard : *root_) {
      if (!shard) continue;
      for (const auto& entry : *shard) visit(entry->first, entry->second);
    }
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

 private:
  static constexpr size_t kShards = 128;
  using Entry = std::pair<std::string, V>;
  using Shard = std::vector<std::shared_ptr<const Entry>>;

  static size_t ShardOf(const std::string& key) { return std::hash<std::string>()(key) % kShards; }

  static auto LowerBound(auto& shard, const std::string& key) {
    return std::partition_point(shard.begin(), shard.end(),
                                [&](const auto& entry) { return entry->first < key; });
  }

  template <typename T>
  static T& Own(std::shared_ptr<T>& part) {
    if (!part) {
      part = std::make_shared<T>();
    } else if (part.use_count() > 1) {
      part = std::make_shared<T>(*part);
    }
    // use_count() alone does not order our writes after the last other owner's reads.
    std::atomic_thread_fence(std::memory_order_acquire);
    return *part;
  }

  std::shared_ptr<std::array<std::shared_ptr<Shard>, kShards>> root_;
  size_t size_ = 0;
};

// For an index from a key to a sorted list of names. The empty key is left out.
using NameIndex = SharedMap<std::vector<std::string>>;

inline void Enlist(NameIndex& index, const std::string& key, const std::string& name) {
  if (key.empty()) return;
  std::vector<std::string> names = index.Get(key);
  names.insert(std::ranges::lower_bound(names, name), name);
  index.Set(key, std::move(names));
}

inline void Delist(NameIndex& index, const std::string& key, const std::string& name) {
  std::vector<std::string> names = index.Get(key);
  std::erase(names, name);
  names.empty() ? index.Erase(key) : index.Set(key, std::move(names));
}

}  // namespace mgmt
