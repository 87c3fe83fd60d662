#pragma once

#include <memory>
#include <vector>

#include "record/attribution/sample_attribution.hpp"
#include "record/session/collector.hpp"
#include "record/session/ring_merge.hpp"
#include "record/session/sampler_thread.hpp"

namespace shim {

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
