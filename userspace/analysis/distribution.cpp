#include "analysis/distribution.hpp"

#include <cmath>
#include <utility>

#include "model/row.hpp"

namespace shim {
namespace {

void append_leb128(std::string& bytes, std::int64_t value) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

}  // namespace

std::vector<std::int64_t> Distribution::exact_values() const {
  if (!values_) return std::vector<std::int64_t>(count_ == 1 ? 1 : 0, min_);
  std::vector<std::int64_t> values;
  int shift = 0;
  for (const char byte : *values_) {
    if (shift == 0) values.push_back(0);
    values.back() |= std::int64_t{byte & 0x7f} << shift;
    shift = (byte & 0x80) != 0 ? shift + 7 : 0;
  }
  return values;
}

void Distribution::store(std::int64_t value, std::int64_t times) {
  if (count_ + times == 1) return;
  if (std::cmp_less_equal(count_ + times, kExactLimit)) {
    if (!values_) {
      values_ = std::make_unique<std::string>();
      if (count_ == 1) append_leb128(*values_, min_);
    }
    for (; times > 0; --times) append_leb128(*values_, value);
    return;
  }
  if (!buckets_) {
    buckets_ = std::make_unique<Buckets>(Buckets{.first = bucket_of(value)});
    for (const std::int64_t earlier : exact_values()) count_in_bucket(earlier, 1);
    values_.reset();
  }
  count_in_bucket(value, times);
}

void Distribution::count_in_bucket(std::int64_t value, std::int64_t times) {
  auto& [first, counts] = *buckets_;
  const std::size_t bucket = bucket_of(value);
  if (bucket < first) {
    counts.insert(counts.begin(), first - bucket, 0);
    first = bucket;
  }
  counts.resize(std::max(counts.size(), bucket - first + 1));
  counts[bucket - first] += times;
}

std::int64_t Distribution::middle_of(std::size_t bucket) const noexcept {
  const int shift = std::max(0, static_cast<int>(bucket >> kBucketBits) - 1);
  const std::uint64_t low = (bucket - (static_cast<std::size_t>(shift) << kBucketBits)) << shift;
  return std::clamp(static_cast<std::int64_t>(low + (1ULL << shift) / 2), min_, max_);
}

void Distribution::merge(const Distribution& other) {
  // A bucket's middle is no real value, so the extremes are taken apart from the bins.
  const std::int64_t least = std::min(min_, other.min_);
  for (const Bin& bin : other.bins()) {
    store(bin.value, bin.count);
    count_ += bin.count;
    min_ = std::min(min_, bin.value);
  }
  sum_ += other.sum_;
  min_ = least;
  max_ = std::max(max_, other.max_);
}

std::int64_t Distribution::max() const noexcept { return count_ == 0 ? kUnknown : max_; }

std::int64_t Distribution::mean() const noexcept {
  return count_ == 0 ? kUnknown : std::llround(sum_ / static_cast<double>(count_));
}

std::int64_t Distribution::percentile(double share) const {
  if (count_ == 0) return kUnknown;
  // 0.07 * 100 is a hair above 7 in binary, and must not round up to rank 8.
  constexpr double kBelowOne = 1 - 1e-14;
  auto rank = static_cast<std::int64_t>(std::ceil(share * static_cast<double>(count_) * kBelowOne));
  if (rank <= 1) return min_;
  if (rank >= count_) return max_;
  for (const Bin& bin : bins()) {
    rank -= bin.count;
    if (rank <= 0) return bin.value;
  }
  return max_;
}

std::vector<Distribution::Bin> Distribution::bins() const {
  std::vector<Bin> all;
  if (!buckets_) {
    for (const std::int64_t value : exact_values()) all.push_back({value, 1});
    std::ranges::sort(all, {}, &Bin::value);
    return all;
  }
  const auto& [first, counts] = *buckets_;
  for (std::size_t slot = 0; slot < counts.size(); ++slot) {
    if (counts[slot] != 0) all.push_back({middle_of(first + slot), counts[slot]});
  }
  return all;
}

}  // namespace shim
