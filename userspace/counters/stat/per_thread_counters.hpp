#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "counters/stat/attach.hpp"
#include "counters/stat/stat_report.hpp"

namespace shim {

// A second set of counters, opened on each thread alone. Inherited counters give only a sum: many
// kernels omit the PERF_RECORD_READ that should give a thread's share at its exit.
class PerThreadCounters {
 public:
  PerThreadCounters(const CounterPlan& plan, const KnownThreads& threads)
      : plan_(plan), threads_(threads) {}

  // A thread that has exited, or that there is no descriptor for, gets no row.
  void add(pid_t tid, bool late, bool start_at_exec = false);
  // Takes an exited thread's last reading, and frees its descriptors.
  void retire(pid_t tid);

  void start();
  // Reads every thread. Returns the rows since the last call, for the threads that lived then.
  std::vector<ThreadCounts> advance();
  // From the start to the last advance().
  [[nodiscard]] std::vector<ThreadCounts> totals() const;

 private:
  struct Entry {
    ThreadCounts row;
    std::vector<UniqueFd> counters;
    Readings first;
    Readings reported;
    Readings latest;
    bool finished = false;  // it has exited, and advance() has returned its last row
  };

  void refresh(Entry& entry);

  const CounterPlan& plan_;
  const KnownThreads& threads_;
  std::vector<Entry> entries_;
  std::unordered_map<pid_t, std::size_t> living_;  // into entries_
};

// Appends a row for what `totals` hold beyond `rows`, unless that is nothing. It is not counted
// for an event with a multiplexed count, since a difference of estimates says nothing.
void add_unassigned_row(std::vector<ThreadCounts>& rows, const std::vector<Count>& totals);

}  // namespace shim
