#pragma once

#include <utility>

#include "analysis/filter.hpp"
#include "analysis/health.hpp"
#include "analysis/tasks.hpp"
#include "model/row_sink.hpp"

namespace shim {

// What every report keeps: its filter, the recording's names and tasks, and its health.
class RowAnalysis : public RowSink {
 public:
  void begin(const RecordingInfo& info, const NameTable& names) override {
    names_ = &names;
    tasks_.begin(names);
    selector_ = Selector(filter_, names);
    health_.info = info;
  }

  // A subclass that overrides this calls it first.
  void add(const SideEntry& entry) override {
    health_.add(entry);
    if (const auto* task = std::get_if<TaskEntry>(&entry)) tasks_.add(*task);
  }

  // Takes the task's name from a row that is not reported on, since later rows may charge idle time
  // to that task, or name it as their waker.
  void introduce(const Row& row) { tasks_.of(row); }

  [[nodiscard]] const Filter& filter() const noexcept { return filter_; }
  [[nodiscard]] const NameTable& names() const noexcept { return *names_; }
  [[nodiscard]] const TaskIndex& tasks() const noexcept { return tasks_; }
  [[nodiscard]] const Health& health() const noexcept { return health_; }
  [[nodiscard]] Health& health() noexcept { return health_; }

 protected:
  explicit RowAnalysis(Filter filter) : filter_(std::move(filter)) {}

  Filter filter_;
  Selector selector_;
  const NameTable* names_ = nullptr;
  Health health_;
  TaskIndex tasks_;
};

}  // namespace shim
