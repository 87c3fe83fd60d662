#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/mapping.hpp"

namespace shim {

// Memory on one node, with all its cache lines linked in one random cycle. Each load's address
// comes from the load before it, and no stride predicts it.
class WorkingSet {
 public:
  static constexpr std::size_t kLineBytes = 64;

  // Without a node, it goes wherever the kernel puts it.
  WorkingSet(std::uint64_t bytes, std::optional<int> node);

  [[nodiscard]] std::size_t pages() const noexcept;
  // Asks the kernel where each page is. Nothing if it will not say.
  [[nodiscard]] std::optional<std::size_t> pages_on(int node) const;

  // Follows that many links from where it last stopped, and returns the offset that it reached.
  std::size_t chase(std::uint64_t loads) noexcept;
  // Reads every byte once, in order.
  void stream() const noexcept;

 private:
  void link_lines() noexcept;

  Mapping memory_;
  const void* position_ = nullptr;
};

}  // namespace shim
