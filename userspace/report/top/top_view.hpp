#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/filter_check.hpp"
#include "analysis/summary.hpp"
#include "model/live_view.hpp"
#include "model/row_sink.hpp"
#include "report/top/live_analysis.hpp"
#include "report/top/terminal.hpp"

namespace shim {

// Shows a live recording on standard output, one interval at a time. On a terminal each frame
// replaces the one before, and the last stays behind; elsewhere they follow each other.
class TopView final : public RowSink {
 public:
  // It shows the rows of the recording's target, if there is one, that pass `filter`. `stop` ends
  // the recording.
  TopView(LiveView& live, Filter filter, std::function<void()> stop)
      : live_(&live), filter_(std::move(filter)), stop_(std::move(stop)) {}

  void begin(const RecordingInfo& info, const NameTable& names) override;
  void write(const Row& row) override;
  void add(const SideEntry& entry) override;
  void advance(std::int64_t now_ns) override;
  void finish(const RecordingInfo& info) override;

 private:
  struct Interval {
    std::unique_ptr<Summary> summary;
    std::int64_t from_ns = 0;
    std::int64_t to_ns = 0;
    std::vector<std::string> stalls;
  };

  template <typename Analysis>
  [[nodiscard]] std::unique_ptr<Analysis> begin_analysis() const;
  void check_filter();
  void start_interval(std::int64_t now_ns);
  void end_interval(std::int64_t now_ns);
  // True if the screen needs drawing again.
  bool handle_keys();
  [[nodiscard]] std::vector<std::string> frame(ScreenSize size) const;
  void print_frame(ScreenSize size) const;

  LiveView* live_;
  Filter filter_;
  std::function<void()> stop_;
  RecordingInfo info_;
  const NameTable* names_ = nullptr;
  std::optional<Terminal> terminal_;
  ScreenSize drawn_size_;

  std::unique_ptr<Summary> filling_;
  LiveTasks tasks_;
  std::optional<LiveStalls> stalls_;           // if there is a target, or the filter names tasks
  std::unique_ptr<FilterCheck> filter_check_;  // until the filter has matched
  std::vector<std::string> unmatched_;
  std::int64_t filling_from_ns_ = 0;
  std::int64_t flushed_at_ns_ = kUnknown;
  Interval shown_;
  bool paused_ = false;
  std::int64_t lost_in_rows_ = 0;  // events, since the start
};

}  // namespace shim
