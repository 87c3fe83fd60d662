#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "model/row.hpp"

namespace shim {

// The latest rows, in a fixed amount of memory. Rows are numbered from 0 as they are added.
class History {
 public:
  History(std::size_t bytes, std::size_t value_count);

  // When it is full this forgets row first().
  void add(const Row& row);

  [[nodiscard]] std::uint64_t first() const { return end_ - rows_.size(); }
  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] bool is_full() const { return rows_.size() == capacity_; }
  // Its values are valid until the next add().
  [[nodiscard]] Row operator[](std::uint64_t number) const;
  // No kept row before this one ends after `time_ns`.
  [[nodiscard]] std::uint64_t find(std::int64_t time_ns) const;
  // Every CPU's rows are whole from here on.
  [[nodiscard]] std::int64_t whole_since_ns() const { return forgotten_ns_; }

 private:
  struct Mark {
    std::uint64_t end = 0;
    std::int64_t latest_ns = 0;  // of the ends of the rows before it
  };
  static constexpr std::uint64_t kRowsPerMark = 1'024;

  std::size_t capacity_;
  std::size_t width_;
  std::vector<Row> rows_;
  std::vector<std::int64_t> values_;
  std::uint64_t end_ = 0;
  std::size_t next_ = 0;  // end_ % capacity_
  std::deque<Mark> marks_;
  std::int64_t latest_ns_ = 0;
  std::int64_t forgotten_ns_ = 0;
};

}  // namespace shim
