#include "record/session/sampler_thread.hpp"

#include <pthread.h>

#include "base/error.hpp"
#include "system/host/affinity.hpp"

namespace shim {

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

}  // namespace shim
