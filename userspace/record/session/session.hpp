#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "model/live_view.hpp"
#include "record/attribution/timeline.hpp"
#include "record/session/counter_columns.hpp"
#include "record/session/options.hpp"
#include "record/session/placement.hpp"
#include "record/tags/spin_hook.hpp"

namespace shim {

class Collector;
class SamplerThread;

// One recording, from choosing the observer's CPU to the last row.
class Session final : public LiveView {
 public:
  static constexpr std::int64_t kDozeNs = 20 * kMillisecond;

  struct Control {
    std::function<void()> started = [] {};  // rows are being recorded
    std::function<bool()> should_stop;      // asked between drains
    SpinHook* spin_hook = nullptr;          // sample mode polls it between samples
    // While this is true, trace mode polls the hook between drains instead of sleeping.
    std::function<bool()> wants_polling = [] { return false; };
    // And while this is, it goes on polling for as long as the rings allow.
    std::function<bool()> is_in_burst = [] { return false; };
    // While few rows come and this agrees, drains are up to kDozeNs further apart, which matters
    // where the observer is observed. A readable `wake_fd` ends that.
    std::function<bool()> may_doze = [] { return false; };
    int wake_fd = -1;
  };

  // Pins the calling thread and starts the publisher, so run() should follow at once.
  Session(ObserveOptions options, Messages messages);
  ~Session() override;

  [[nodiscard]] const RecordingInfo& info() const noexcept { return info_; }
  NameTable& names() noexcept { return names_; }

  // Feeds `sink` a whole recording. Under `strict`, throws afterwards if anything was lost.
  void run(RowSink& sink, const Control& control);

  // During run().
  [[nodiscard]] Tally tally() const;
  std::vector<Row> open_rows(std::int64_t now_ns) override;
  void cut() override { cut_wanted_ = true; }
  [[nodiscard]] std::int64_t unplaced_lost_events() const override;

 private:
  void open_source();
  void start_collector(RowSink& sink, SpinHook* hook);
  void collect(RowSink& sink, const Control& control);
  void end_rows();
  void mark_offline(const CpuList& online, std::int64_t as_of_ns);
  void report_losses();
  void warn(const std::string& message);
  void lose(const std::string& message);
  [[nodiscard]] std::int64_t kernel_now_ns() const { return monotonic_ns() - clock_offset_ns_; }

  ObserveOptions options_;
  Messages messages_;
  RecordingInfo info_;
  NameTable names_;
  Labels labels_;
  std::int64_t clock_offset_ns_;
  ObserverPlacement placement_;
  CounterColumns counters_;
  bool cut_wanted_ = false;
  bool spoiled_ = false;  // something was lost
  std::unique_ptr<Publisher> publisher_;
  std::unique_ptr<SamplerThread> sampler_;
  std::unique_ptr<Collector> collector_;  // uses both of the above
};

}  // namespace shim
