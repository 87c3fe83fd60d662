#include <gtest/gtest.h>

#include "base/error.hpp"
#include "library/harvest/gate.hpp"
#include "model/row_buffer.hpp"
#include "record/flight/capture.hpp"
#include "record/flight/history.hpp"
#include "record/flight/stall_detector.hpp"

namespace shim {
namespace {

Trigger rule(std::string_view text) { return parse_trigger(text).value_or(Trigger{}); }

TEST(Trigger, NamesASyscallAndATask) {
  const Trigger trigger = rule("syscall:fsync@a-very-long-task-name > 5ms");
  EXPECT_EQ(trigger.limit_ns, 5'000'000);
  EXPECT_TRUE(trigger.concerns({.comm = "a-very-long-tas", .name = "fsync"}));
  EXPECT_FALSE(trigger.concerns({.comm = "a-very-long-tas", .name = "read"}));
  EXPECT_FALSE(trigger.concerns({.comm = "other", .name = "fsync"}));
}

TEST(Trigger, SkipsWaitsForWorkUnlessNamedOrInARequest) {
  EXPECT_FALSE(rule("syscall>1ms").concerns({.name = "futex"}));
  EXPECT_TRUE(rule("syscall>1ms").concerns({.name = "futex", .tag = 1}));
  EXPECT_TRUE(rule("syscall:futex>1ms").concerns({.name = "futex"}));
  EXPECT_TRUE(rule("syscall@42>1ms").concerns({.tid = 42, .name = "futex"}));
}

TEST(Trigger, WhatCouldNeverFireIsRefused) {
  for (const char* bad :
       {"", "syscall", "syscall>5", "nap>1ms", "syscall:fsnyc>1ms", "tag@>1ms", "runq:x>1ms"}) {
    EXPECT_THROW(parse_trigger(bad), Error) << bad;
  }
  EXPECT_THROW(require_observable(rule("irq>1ms"), Mode::trace, {.irq = false}), Error);
  EXPECT_THROW(require_observable(rule("syscall>1ms"), Mode::sample, {}), Error);
  EXPECT_NO_THROW(require_observable(rule("tag>1ms"), Mode::sample, {}));
}

struct StallDetectorTest : testing::Test {
  Row row(State state, std::int64_t start_ns, std::int64_t end_ns, EndReason reason) {
    return {.start_ns = start_ns,
            .duration_ns = end_ns - start_ns,
            .cpu = 1,
            .pid = 9,
            .tid = 9,
            .detail = names.intern("read"),
            .state = state,
            .end_reason = reason,
            .call_start_ns = state == State::user ? kUnknown : 100};
  }

  NameTable names;
  int task_cpu = 1;
  std::vector<StallKind> fired;
  StallDetector detector{
      {rule("syscall>5us"), rule("irq>5us"), rule("runq>5us")},
      names,
      {{1},
       1,
       [this](int, int) { return task_cpu; },
       [] { return 7'000; },
       [this](const Trigger&, const Stall& stall) { fired.push_back(stall.kind); }}};
};

TEST_F(StallDetectorTest, ABlockedCallFiresOnceAndBeforeItReturns) {
  detector.see(row(State::syscall, 100, 200, EndReason::blocked));
  detector.advance(6'000, {});
  EXPECT_TRUE(fired.empty());  // its return may be in rows that are yet to come
  detector.advance(8'000, {});
  EXPECT_EQ(fired, std::vector{StallKind::syscall});
  detector.see(row(State::syscall, 9'000, 9'100, EndReason::returned));
  EXPECT_EQ(fired.size(), 1);
}

TEST_F(StallDetectorTest, ATaskThatWentElsewhereIsNotStalled) {
  task_cpu = 2;
  detector.see(row(State::syscall, 100, 200, EndReason::blocked));
  detector.advance(8'000, {});
  EXPECT_TRUE(fired.empty());
}

TEST_F(StallDetectorTest, AnUnfinishedInterruptFires) {
  detector.advance(4'000, {row(State::irq, 100, 4'000, EndReason::none)});
  EXPECT_TRUE(fired.empty());
  detector.advance(8'000, {row(State::irq, 100, 8'000, EndReason::none)});
  EXPECT_EQ(fired, std::vector{StallKind::irq});
}

TEST_F(StallDetectorTest, WaitsForACpuFireAfterAPreemptionOrAWakeUp) {
  detector.see(row(State::user, 100, 200, EndReason::preempted));
  detector.advance(8'000, {});
  Row woken = row(State::user, 20'000, 21'000, EndReason::none);
  woken.runq_ns = 6'000;
  detector.see(woken);
  EXPECT_EQ(fired, (std::vector{StallKind::runq, StallKind::runq}));
}

TEST(History, KeepsTheLatestRowsInItsRoom) {
  History history(3'000 * (sizeof(Row) + sizeof(std::int64_t)), 1);
  for (std::int64_t at = 0; at < 10'000; ++at) {
    history.add({.start_ns = at, .duration_ns = 1, .values = {&at, 1}});
  }
  EXPECT_EQ(history.first(), 7'000);
  EXPECT_EQ(history.whole_since_ns(), 7'000);
  EXPECT_EQ(history[9'500].values[0], 9'500);
  EXPECT_LE(history.find(9'000), 9'000);
  EXPECT_GT(history.find(9'000), 7'000);
}

TEST(Capture, ARowAtTheWindowsEdgeKeepsItsLevelAndAShareOfItsCount) {
  struct Keeper : RowSink {
    explicit Keeper(RowBuffer& into) : rows(into) {}
    void begin(const RecordingInfo& /*info*/, const NameTable& /*names*/) override {}
    void write(const Row& row) override { rows.push_back(row); }
    void finish(const RecordingInfo& /*info*/) override {}
    RowBuffer& rows;
  };
  const std::array<std::int64_t, 2> values = {1'000, 42};
  History history(1 << 20, values.size());
  history.add({.start_ns = 0, .duration_ns = 400, .values = values});
  const RecordingInfo window{.cpus = {0},
                             .columns = {{"cycles"}, {"app.queue", Column::Kind::application}},
                             .start_ns = 100,
                             .end_ns = 200};
  RowBuffer rows;
  Capture(std::make_unique<Keeper>(rows), window, {}, history).copy_until(history.end());
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(rows[0].values[0], 250);
  EXPECT_EQ(rows[0].values[1], 42);
}

TEST(Gate, ABudgetRunsOutAndComesBackAfterIdleness) {
  constexpr __u64 kService = 42ULL << 32 | 42;
  __u64 task = kService;
  Gate gate(task, {.paired_cpu = 9'999,
                   .policy = SHIM_GATE_BUDGET_PER_BUSY_PERIOD,
                   .budget_ns = 1'000'000,
                   .service_pid = 42});
  EXPECT_EQ(gate.wait(0), SHIM_GATE_IN_BUDGET);
  const timespec whole_budget{0, 1'000'000};
  ::nanosleep(&whole_budget, nullptr);
  EXPECT_EQ(gate.wait(0), SHIM_GATE_TIMED_OUT);
  task = 43ULL << 32 | 43;
  EXPECT_EQ(gate.wait(0), SHIM_GATE_IDLE);
  // Until it has made steps that are short enough to fit.
  for (int step = 0; step < 1'000; ++step) {
    task = 0;
    gate.wait(0);
    task = kService;
    if (gate.wait(0) == SHIM_GATE_IN_BUDGET) return;
  }
  FAIL() << "the budget never came back";
}

}  // namespace
}  // namespace shim
