#include "record/flight/history.hpp"

#include <algorithm>

namespace shim {

History::History(std::size_t bytes, std::size_t value_count)
    : capacity_(
          std::max<std::size_t>(1, bytes / (sizeof(Row) + value_count * sizeof(std::int64_t)))),
      width_(value_count) {
  // Growing by reallocation would need more than `bytes` for a moment.
  rows_.reserve(capacity_);
  values_.reserve(capacity_ * width_);
}

void History::add(const Row& row) {
  if (is_full()) {
    forgotten_ns_ = std::max(forgotten_ns_, rows_[next_].end_ns());
    rows_[next_] = row;
    std::ranges::copy(row.values, values_.data() + next_ * width_);
  } else {
    rows_.push_back(row);
    values_.insert(values_.end(), row.values.begin(), row.values.end());
  }
  if (++next_ == capacity_) next_ = 0;
  latest_ns_ = std::max(latest_ns_, row.end_ns());
  if (++end_ % kRowsPerMark != 0) return;
  marks_.push_back({end_, latest_ns_});
  if (marks_.front().end < first()) marks_.pop_front();
}

Row History::operator[](std::uint64_t number) const {
  const std::size_t index = number % capacity_;
  Row row = rows_[index];
  row.values = {values_.data() + index * width_, width_};
  return row;
}

std::uint64_t History::find(std::int64_t time_ns) const {
  const auto after = std::ranges::upper_bound(marks_, time_ns, {}, &Mark::latest_ns);
  return after == marks_.begin() ? first() : std::max(first(), std::prev(after)->end);
}

}  // namespace shim
