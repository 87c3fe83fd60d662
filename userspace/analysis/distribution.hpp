#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

namespace shim {

// Durations, in bounded memory. Count, sum and extremes are always exact. Percentiles are exact up
// to kExactLimit values, and beyond that off by at most kRelativeError of the true value.
class Distribution {
 public:
  static constexpr std::size_t kExactLimit = 1024;
  static constexpr double kRelativeError = 1.0 / 256;

  struct Bin {
    std::int64_t value;
    std::int64_t count;
  };

  Distribution() = default;
  Distribution(const Distribution& other) { merge(other); }
  Distribution(Distribution&&) noexcept = default;
  Distribution& operator=(const Distribution& other) { return *this = Distribution(other); }
  Distribution& operator=(Distribution&&) noexcept = default;
  ~Distribution() = default;

  // A negative value counts as 0.
  void add(std::int64_t value) {
    value = std::max<std::int64_t>(value, 0);
    const std::size_t slot = buckets_ ? bucket_of(value) - buckets_->first : 0;
    if (buckets_ && slot < buckets_->counts.size()) {
      ++buckets_->counts[slot];
    } else {
      store(value, 1);
    }
    ++count_;
    sum_ += static_cast<double>(value);
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
  }
  void merge(const Distribution& other);

  [[nodiscard]] std::int64_t count() const noexcept { return count_; }
  [[nodiscard]] bool exact() const noexcept { return !buckets_; }

  // These three are kUnknown when there are no values.
  [[nodiscard]] std::int64_t max() const noexcept;
  [[nodiscard]] std::int64_t mean() const noexcept;
  // By nearest rank: the smallest value that at least `share` of the values do not exceed.
  [[nodiscard]] std::int64_t percentile(double share) const;

  [[nodiscard]] double sum() const noexcept { return sum_; }
  // The values as percentile() sees them, ascending.
  [[nodiscard]] std::vector<Bin> bins() const;

 private:
  // Each power of two is divided into 2^kBucketBits buckets, and a bucket stands for its middle.
  static constexpr int kBucketBits = 7;

  struct Buckets {
    std::size_t first = 0;
    std::vector<std::int64_t> counts;
  };

  static std::size_t bucket_of(std::int64_t value) noexcept {
    const auto bits = static_cast<std::uint64_t>(value);
    const int shift = std::max(0, static_cast<int>(std::bit_width(bits)) - kBucketBits - 1);
    return (static_cast<std::size_t>(shift) << kBucketBits) + (bits >> shift);
  }
  [[nodiscard]] std::int64_t middle_of(std::size_t bucket) const noexcept;
  // Called before count_ and min_ take the value in.
  void store(std::int64_t value, std::int64_t times);
  [[nodiscard]] std::vector<std::int64_t> exact_values() const;
  void count_in_bucket(std::int64_t value, std::int64_t times);

  std::int64_t count_ = 0;
  double sum_ = 0;
  std::int64_t min_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t max_ = 0;
  // A summary has several distributions for each task, and most hold few values. So at most one of
  // these is allocated, and neither for a single value, which is min_.
  std::unique_ptr<std::string> values_;  // each in LEB128
  std::unique_ptr<Buckets> buckets_;
};

}  // namespace shim
