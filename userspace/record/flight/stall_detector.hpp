#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/names.hpp"
#include "model/row.hpp"
#include "record/flight/trigger.hpp"
#include "record/tags/application_view.hpp"

namespace shim {

// The CPU on which a task last ran, or is queued. Nothing if it has ended.
std::optional<int> locate_task(std::int32_t pid, std::int32_t tid);

// Finds the stalls that fire a trigger, each once, and as far as it can while they last.
class StallDetector {
 public:
  struct Surroundings {
    CpuList cpus;          // observed
    std::int32_t own_pid;  // whose waits are no stalls
    std::function<std::optional<int>(std::int32_t pid, std::int32_t tid)> locate;
    std::function<std::int64_t()> now_ns;
    std::function<void(const Trigger&, const Stall&)> fire;
  };

  StallDetector(std::vector<Trigger> triggers, const NameTable& names, Surroundings surroundings);

  void see(const Row& row);
  void see(const LongRequest& request);
  // Every row that ended by `written_ns` has been seen, and `open_rows` are the unfinished ones.
  void advance(std::int64_t written_ns, const std::vector<Row>& open_rows);

 private:
  // A task that left its CPU and has had no row since.
  struct Absence {
    Row last_row;
    std::int64_t due_ns = 0;  // when a trigger would fire
    // Not 0 once the kernel has said, between these two, that it is on an observed CPU.
    std::int64_t located_ns = 0;
    std::int64_t answered_ns = 0;
  };

  void see_open(const Row& row);
  void note_absence(const Row& row);
  // False once there is nothing more to learn of it.
  bool follow(Absence& absence, std::int64_t written_ns, const std::vector<Row>& open_rows);
  [[nodiscard]] std::vector<Stall> stalls_of(const Absence& absence, std::int64_t end_ns) const;
  [[nodiscard]] Stall stall_of(const Row& row, StallKind kind, std::int64_t start_ns,
                               std::int64_t end_ns) const;
  void judge(const Stall& stall);

  std::vector<Trigger> triggers_;
  const NameTable& names_;
  Surroundings surroundings_;
  std::int64_t least_limit_ns_;
  std::unordered_map<std::int32_t, Absence> absences_;
  std::int32_t present_tid_ = kNoId;  // known not to be absent
  // By tid, or by CPU below 0: one stall may fire many triggers, and again when it ends.
  std::unordered_map<std::int32_t, std::int64_t> fired_until_ns_;
};

}  // namespace shim
