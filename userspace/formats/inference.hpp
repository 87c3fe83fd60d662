// Restores the columns that a file lacks or has rounded, so that every sink sees whole rows.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "model/row.hpp"

namespace shim {

// Restores `resumed` and `call_start_ns`, which follow from a call's earlier rows.
class CallStarts {
 public:
  struct Needs {
    bool resumed = false;     // the column is absent
    bool call_start = false;  // an empty cell is no evidence that the start was not seen
    bool rounded = false;     // cells hold kRoundedCallStart
    bool has_call_starts = false;
    bool has_end_reasons = false;

    [[nodiscard]] bool any() const noexcept { return resumed || call_start || rounded; }
  };

  explicit CallStarts(Needs needs) : needs_(needs) {}

  // Takes each row in order. `after_gap` says that time is missing before it on its CPU.
  void restore(Row& row, bool after_gap);

 private:
  using Key = std::tuple<std::int32_t, std::int32_t, State>;  // tid or CPU, and the kind of call
  struct OpenCall {
    NameId name = kNoName;
    std::int64_t start_ns = kUnknown;
  };

  Needs needs_;
  std::map<Key, OpenCall> open_calls_;
};

// Infers `end_reason`, which follows from later rows. One pass shows it every row in order, and
// the next asks it for each. It keeps two bits for a row.
class EndReasons {
 public:
  void learn(const Row& row, bool after_gap);
  [[nodiscard]] EndReason of_row(std::int64_t number) const;

 private:
  static constexpr std::int64_t kNoRow = -1;
  // The latest rows of a syscall and a fault within it, or of a softirq and an interrupt within it.
  using Nest = std::array<std::int64_t, 2>;
  static constexpr Nest kNoCalls = {kNoRow, kNoRow};

  struct Cpu {
    Nest interrupts = kNoCalls;
    std::int32_t tid = kNoId;
    std::int64_t last_row = kNoRow;
  };
  struct Task {
    Nest calls = kNoCalls;
    std::int64_t calls_since_loss = 0;  // the value of losses_ when `calls` was set
    std::int64_t left_on_row = kNoRow;
    bool in_call = false;
  };

  void step_nest(Nest& nest, const std::array<State, 2>& levels, const Row& row);
  void follow_switches(Cpu& cpu, const Row& row, bool out_of_sight);
  void set(std::int64_t number, EndReason reason);

  std::vector<Cpu> cpus_;
  std::unordered_map<std::int32_t, Task> tasks_;
  std::int64_t rows_ = 0;
  std::int64_t losses_ = 0;
  bool has_wakers_ = false;
  std::vector<std::uint8_t> reasons_;  // four rows in a byte
};

}  // namespace shim
