#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <thread>
#include <vector>
#include "record/attribution/sample_attribution.hpp"
#include "record/session/collector.hpp"
#include "record/session/ring_merge.hpp"
#include "record/session/sample_loop.hpp"

namespace shim {

// The pinned thread that a sample loop runs on. It exists before the loop, because only it can
// open its own counters, and what they can count goes into the recording's header.
class SamplerThread {
 public:
  SamplerThread(int cpu, const std::vector<Event>& events);
  SamplerThread(const SamplerThread&) = delete;
  SamplerThread& operator=(const SamplerThread&) = delete;
  // The loop, if there is one, must have been told to stop.
  ~SamplerThread() { join(); }

  [[nodiscard]] const ThreadCounters& counters() const noexcept { return *counters_; }

  void start(SampleLoop& loop);
  // SCHED_IDLE: it runs only while nothing else wants its CPU.
  void set_idle_priority(bool idle);
  [[nodiscard]] bool done() const noexcept { return done_.load(std::memory_order_acquire); }
  void join() noexcept;

 private:
  std::unique_ptr<ThreadCounters> counters_;
  std::promise<SampleLoop*> loop_;
  bool started_ = false;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

// Sample mode: runs the sample loop, and turns what it queues into rows.
class SampleCollector final : public Collector {
 public:
  // Returns once the loop is running on `thread`. `loop` lacks only its words.
  SampleCollector(const Publisher& publisher, const CpuList& cpus, const TimelineSettings& settings,
                  SampleLoop::Setup loop, SamplerThread& thread);
  ~SampleCollector() override;

  Progress drain(std::int64_t now_ns) override;
  void stop() noexcept override { loop_->stop(); }
  void finish() override;
  Timeline& timeline(std::size_t index) override { return cpus_[index].rows.timeline(); }
  Row open_row(std::size_t index, std::int64_t now_ns) override {
    return cpus_[index].rows.open_row(now_ns);
  }

 private:
  struct Cpu {
    SampleAttribution rows;
    std::uint64_t begin_ticks = 0;  // of its last entry
    std::uint64_t end_ticks = 0;
    Quality quality = Quality::sampled;  // of the entry being taken
  };

  [[nodiscard]] std::int64_t to_kernel_ns(std::uint64_t ticks) const noexcept {
    return clock_.to_ns(ticks) - clock_offset_ns_;
  }
  void take_sample();
  void take_entry(std::uint64_t position);
  void stop_loop() noexcept;

  SamplerThread* thread_;
  bool idle_priority_;
  std::int64_t clock_offset_ns_;
  TickClock clock_;
  RingMerge merge_;
  SampleQueue queue_;
  std::uint64_t position_ = 0;
  std::vector<Cpu> cpus_;
  std::unique_ptr<SampleLoop> loop_;
};

}  // namespace shim
