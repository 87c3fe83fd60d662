// The wake-ups that a real kernel cannot be made to produce on demand.
#include <gtest/gtest.h>

#include <utility>

#include "record/session/collector.hpp"
#include "unit/session/scripted_publisher.hpp"

namespace shim {
namespace {

class ScriptedWakeups : public testing::Test, RowSink {
 protected:
  static constexpr int kNetRx = 3;
  static constexpr int kDevice = 24;

  void run(task_struct& task) { scripted_switch(0, &task, SHIM_PREEMPTED); }

  Wakeup wake() {
    scripted_wakeup(0, &sleeper_);
    collector_.finish();
    return std::exchange(last_, {});
  }

  // For whom a NET_RX softirq acts.
  std::int32_t receive() {
    scripted_event(0, SHIM_SOFTIRQ_ENTER, kNetRx);
    const Wakeup wakeup = wake();
    scripted_event(0, SHIM_SOFTIRQ_EXIT, kNetRx);
    EXPECT_EQ(wakeup.context, WakeContext::softirq);
    return wakeup.acting_tid;
  }

  task_struct sender_{100, -1, "sender"};
  task_struct other_{101, -1, "other"};
  task_struct ksoftirqd_{16, -1, "ksoftirqd/0"};
  task_struct sleeper_{200, -1, "sleeper"};

 private:
  void begin(const RecordingInfo&, const NameTable&) override {}
  void write(const Row&) override {}
  void add(const SideEntry& entry) override { last_ = std::get<Wakeup>(entry); }
  void finish(const RecordingInfo&) override {}

  ScriptedPublisher publisher_{1, 4, 0};
  KeptRows kept_;
  TraceCollector collector_{publisher_, publisher_.request.cpus, {this, &kept_.labels}};
  Wakeup last_;
};

TEST_F(ScriptedWakeups, ASoftirqLeftToKsoftirqdStillActsForItsOneSender) {
  run(sender_);
  scripted_send_packet(0);
  run(ksoftirqd_);
  EXPECT_EQ(receive(), 100);
  EXPECT_EQ(receive(), kNoId);

  for (task_struct* task : {&sender_, &other_}) {
    run(*task);
    scripted_send_packet(0);
  }
  run(ksoftirqd_);
  EXPECT_EQ(receive(), kNoId);
}

TEST_F(ScriptedWakeups, ADevicesInterruptAndItsSoftirqActForNobody) {
  run(sender_);
  scripted_event(0, SHIM_IRQ_ENTER, kDevice);
  scripted_send_packet(0);
  const Wakeup wakeup = wake();
  scripted_event(0, SHIM_IRQ_EXIT, kDevice);
  EXPECT_EQ(wakeup.context, WakeContext::irq);
  EXPECT_EQ(wakeup.waker_tid, 100);
  EXPECT_EQ(wakeup.acting_tid, kNoId);
  EXPECT_EQ(receive(), kNoId);
}

TEST_F(ScriptedWakeups, AWaitForIoIsToldFromOtherUninterruptibleOnes) {
  sleeper_.state = 0x2;
  EXPECT_EQ(wake().sleep, Sleep::uninterruptible);
  sleeper_.state = 0x402;
  EXPECT_EQ(wake().sleep, Sleep::idle);
  sleeper_.state = 0x2;
  sleeper_.in_iowait = 1;
  EXPECT_EQ(wake().sleep, Sleep::io);
}

}  // namespace
}  // namespace shim
