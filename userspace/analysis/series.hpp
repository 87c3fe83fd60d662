#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/distribution.hpp"
#include "analysis/episodes.hpp"
#include "analysis/row_analysis.hpp"

namespace shim {

// Latencies in the order of their arrival, divided into 8 to 16 consecutive batches of one size
// (the last may be shorter). How much the batches differ shows how steady the run was.
class Series {
 public:
  void add(std::int64_t ns);

  [[nodiscard]] const std::vector<Distribution>& batches() const noexcept { return batches_; }
  [[nodiscard]] Distribution whole() const;

 private:
  std::vector<Distribution> batches_;
  std::int64_t batch_size_ = 1;
};

struct SeriesKey {
  enum class Kind : std::uint8_t { requests, tag, syscall, runq, irq, softirq, fault };

  Kind kind = Kind::requests;
  std::string name;  // empty for all requests together, and for run-queue waits
  auto operator<=>(const SeriesKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Collects each latency that a recording has, for compare().
class SeriesCollector final : public RowAnalysis {
 public:
  explicit SeriesCollector(Filter filter = {}) : RowAnalysis(std::move(filter)) {}

  void write(const Row& row) override;
  void finish(const RecordingInfo& info) override;

  // After finish().
  [[nodiscard]] const std::map<SeriesKey, Series>& series() const noexcept { return series_; }

 private:
  void add_call(const Call& call);
  void add_request(const Request& request);

  Episodes episodes_;
  std::map<SeriesKey, Series> series_;
  std::unordered_map<std::uint64_t, Series*> calls_;  // into series_, by state and name
  std::size_t tag_series_ = 0;
};

}  // namespace shim
