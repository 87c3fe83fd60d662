#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <thread>
#include <vector>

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

}  // namespace shim
