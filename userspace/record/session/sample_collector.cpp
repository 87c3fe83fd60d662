#include "record/session/sample_collector.hpp"

#include <pthread.h>
#include <algorithm>
#include <cmath>
#include "base/error.hpp"
#include "system/host/affinity.hpp"

namespace shim {
namespace {

// Values are the events' columns and then the observer's; see SampleLoop::Setup for `own`.
std::vector<std::size_t> own_columns(const SampleLoop::Setup& loop) {
  const std::size_t events = loop.counters->size();
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < events; ++i) columns.push_back(events + i);
  for (std::size_t i = 0; loop.sibling != nullptr && i < events; ++i) {
    columns.push_back(loop.sibling->counts(i) ? i : SampleAttribution::kNoColumn);
  }
  return columns;
}

void nap() {
  const timespec pause = to_timespec(200 * kMicrosecond);
  ::nanosleep(&pause, nullptr);
}

}  // namespace

SamplerThread::SamplerThread(int cpu, const std::vector<Event>& events) {
  std::packaged_task<void()> set_up([&] {
    ::pthread_setname_np(::pthread_self(), "shim-sampler");
    pin_this_thread({cpu});
    counters_ = std::make_unique<ThreadCounters>(events);
  });
  std::future<void> ready = set_up.get_future();
  thread_ = std::thread([this, task = std::move(set_up), next = loop_.get_future()]() mutable {
    task();
    if (SampleLoop* loop = next.get()) loop->run();
    done_.store(true, std::memory_order_release);
  });
  try {
    ready.get();
  } catch (...) {
    join();
    throw;
  }
}

void SamplerThread::start(SampleLoop& loop) {
  started_ = true;
  loop_.set_value(&loop);
}

void SamplerThread::set_idle_priority(bool idle) {
  const sched_param priority{};
  const int code =
      ::pthread_setschedparam(thread_.native_handle(), idle ? SCHED_IDLE : SCHED_OTHER, &priority);
  // Going back takes privilege, and only hastens the end.
  if (code != 0 && idle) throw os_error("cannot use SCHED_IDLE", "leave out --idle-priority", code);
}

void SamplerThread::join() noexcept {
  if (!thread_.joinable()) return;
  if (!started_) loop_.set_value(nullptr);
  thread_.join();
}

SampleCollector::SampleCollector(const Publisher& publisher, const CpuList& cpus,
                                 const TimelineSettings& settings, SampleLoop::Setup loop,
                                 SamplerThread& thread)
    : thread_(&thread),
      idle_priority_(loop.options.idle_priority),
      clock_offset_ns_(settings.clock_offset_ns),
      merge_(publisher, cpus, settings.counter_count),
      queue_(settings.counter_count, own_columns(loop).size()) {
  cpus_.reserve(cpus.size());
  for (const int cpu : cpus) {
    cpus_.push_back({SampleAttribution(settings, cpu, own_columns(loop))});
    merge_.start(cpus_.size() - 1, cpus_.back().rows.timeline());
    loop.words.push_back(&publisher.words(cpu));
  }
  loop_ = std::make_unique<SampleLoop>(loop, clock_, queue_);
  if (idle_priority_) thread.set_idle_priority(true);
  thread.start(*loop_);
  while (!idle_priority_ && loop_->progress() == 0) nap();
}

SampleCollector::~SampleCollector() {
  stop_loop();
  // It needs room for its last sample.
  while (!thread_->done()) {
    queue_.release(queue_.published());
    nap();
  }
}

void SampleCollector::stop_loop() noexcept {
  loop_->stop();
  if (idle_priority_ && !thread_->done()) thread_->set_idle_priority(false);
}

void SampleCollector::take_entry(std::uint64_t position) {
  const SampleQueue::Entry& entry = queue_.entry(position);
  Cpu& cpu = cpus_[entry.cpu_index];
  std::int32_t cpc = kNoId;
  if (loop_->has_counters() && cpu.begin_ticks != 0 && entry.begin_ticks > cpu.begin_ticks) {
    const double ratio = static_cast<double>(entry.end_ticks - cpu.end_ticks) /
                         static_cast<double>(entry.begin_ticks - cpu.begin_ticks);
    cpc = static_cast<std::int32_t>(std::lround(std::min(ratio, 1e5) * kCpcScale));
  }
  cpu.begin_ticks = entry.begin_ticks;
  cpu.end_ticks = entry.end_ticks;
  cpu.rows.take({to_kernel_ns(entry.end_ticks), entry.samples, cpc, entry.quality, entry.words,
                 queue_.counts(position), queue_.own(position)});
}

// One sample's entries: first the task switches that they cover, on all CPUs in order.
void SampleCollector::take_sample() {
  const std::int64_t stamp_ns = to_kernel_ns(queue_.entry(position_).end_ticks);
  std::uint64_t end = position_;
  for (bool more = true; more; ++end) {
    const SampleQueue::Entry& entry = queue_.entry(end);
    cpus_[entry.cpu_index].quality = entry.quality;
    merge_.include(entry.cpu_index, entry.words.head);
    more = entry.more;
  }
  merge_.run(RingMerge::kNoLimit, RingMerge::kNoLimit,
             [&](std::size_t index, const Transition& transition) {
               // The loop may also stall between a sample's stamp and its look at the words.
               const bool late = transition.time_ns() > stamp_ns + kStallNs;
               cpus_[index].rows.take(transition, late ? Quality::stalled : cpus_[index].quality);
             });
  for (; position_ < end; ++position_) take_entry(position_);
}

Collector::Progress SampleCollector::drain(std::int64_t /*now_ns*/) {
  const std::uint64_t progress = loop_->progress();
  const std::uint64_t end = queue_.published();
  clock_.update();
  while (position_ < end) take_sample();
  queue_.release(end);
  return {progress == 0 ? 0 : to_kernel_ns(progress), false};
}

void SampleCollector::finish() {
  stop_loop();
  for (bool done = false; !done; nap()) {
    done = thread_->done();
    drain(0);
  }
}

}  // namespace shim
