#pragma once

#include <cstddef>
#include <cstdint>

#include "record/attribution/timeline.hpp"

namespace shim {

// One mode's way from a publisher to rows. CPUs go by their index among the observed ones, and
// times are the kernel's.
class Collector {
 public:
  struct Progress {
    std::int64_t reached_ns = 0;  // every row that ended by then has been written
    bool behind = false;          // there is more to do at once
  };

  virtual ~Collector() = default;

  // Does a bounded amount of work.
  virtual Progress drain(std::int64_t now_ns) = 0;
  // The hooks are about to go. May be called from another thread.
  virtual void stop() noexcept {}
  // Writes all that is left. The CPUs have just been flushed.
  virtual void finish() = 0;

  virtual Timeline& timeline(std::size_t index) = 0;
  virtual Row open_row(std::size_t index, std::int64_t now_ns) = 0;
  // How many of the publisher's skipped hooks are on `lost` rows.
  [[nodiscard]] virtual std::int64_t placed_skips() const { return 0; }
};

}  // namespace shim
