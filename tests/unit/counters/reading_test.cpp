// Tests in the suite WithPmu skip where there are no hardware counters. The arm64 guest runs them.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <array>
#include <functional>
#include <thread>

#include "base/mapping.hpp"
#include "model/row.hpp"
#include "shimobserve/shim.hpp"
#include "system/pmu/direct_read.hpp"
#include "system/pmu/pinned_counter.hpp"
#include "system/pmu/self_test.hpp"

namespace shim {
namespace {

using testing::HasSubstr;

// Stands in for the kernel's page and the PMU behind it.
class ScriptedPage : public testing::Test {
 public:
  std::uint64_t counter(std::uint32_t number) {
    const std::uint64_t value = registers.at(number);
    if (interrupt) std::exchange(interrupt, nullptr)();
    return value;
  }
  [[nodiscard]] std::uint64_t ticks() const { return timer; }

 protected:
  ScriptedPage() {
    page.cap_user_rdpmc = 1;
    page.pmc_width = 48;
    page.index = 1;
  }

  std::optional<std::uint64_t> value() {
    Reading reading;
    return read_direct(page, reading, *this) ? std::optional(reading.value) : std::nullopt;
  }

  perf_event_mmap_page page{};
  std::map<std::uint32_t, std::uint64_t> registers;
  std::function<void()> interrupt;  // comes once, just after the register is read
  std::uint64_t timer = 0;
};

TEST_F(ScriptedPage, SignExtendsFromTheCountersWidth) {
  // The kernel starts a counter at minus its period, and puts the rest in the offset.
  page.offset = 1000 + 0x7fff'ffff'ffff;
  registers[0] = 0x8000'0000'0001;
  EXPECT_EQ(value(), 1000U);
  page.pmc_width = 32;
  page.offset = 1000;
  registers[0] = 0xabcd'ffff'fff6;  // -10, under bits that are not the counter's
  EXPECT_EQ(value(), 990U);
  page.pmc_width = 64;
  registers[0] = 0x8000'0000'0000;
  EXPECT_EQ(value(), 0x8000'0000'0000U + 1000);
}

TEST_F(ScriptedPage, CountsOnThroughAWrap) {
  page.offset = 5000;
  registers[0] = 0xffff'ffff'fffe;
  EXPECT_EQ(value(), 4998U);
  registers[0] = 3;  // wrapped, and the kernel has not yet noticed
  EXPECT_EQ(value(), 5003U);
  interrupt = [&] {
    page.lock += 2;
    page.offset = 5010 + 0x7fff'ffff'ffff;
    registers[0] = 0x8000'0000'0001;
  };
  EXPECT_EQ(value(), 5010U);
}

TEST_F(ScriptedPage, FollowsAnIndexThatChangesDuringTheRead) {
  constexpr std::uint32_t kFixedCounter = 1U << 30 | 1;
  registers = {{0, 999'999}, {kFixedCounter, 7}};
  interrupt = [&] {
    page.lock += 2;
    page.index = kFixedCounter + 1;
    page.offset = 100;
  };
  EXPECT_EQ(value(), 107U);
}

TEST_F(ScriptedPage, TouchesNoRegisterAtIndexZeroOrWithoutPermission) {
  page.index = 0;
  EXPECT_EQ(value(), std::nullopt);
  page.index = 1;
  page.cap_user_rdpmc = 0;
  EXPECT_EQ(value(), std::nullopt);
}

TEST_F(ScriptedPage, GivesUpIfTheCounterLeavesThePmuDuringTheRead) {
  registers[0] = 5;
  interrupt = [&] {
    page.lock += 2;
    page.index = 0;
  };
  EXPECT_EQ(value(), std::nullopt);
}

TEST_F(ScriptedPage, BringsTimesUpToDateFromAShortTimer) {
  Reading reading;
  EXPECT_FALSE(read_times_direct(page, reading, *this));
  page.cap_user_time = page.cap_user_time_short = 1;
  page.time_enabled = 900;
  page.time_running = 400;
  page.time_mult = 5 << 10;  // 5 ns a tick
  page.time_shift = 10;
  page.time_mask = 0xffff;
  page.time_cycles = 0xfff0;
  page.time_offset = -std::uint64_t{5} * 0xfff0;
  timer = 0x0004;  // 20 ticks later
  ASSERT_TRUE(read_times_direct(page, reading, *this));
  EXPECT_EQ(reading.enabled_ns, 1000U);
  EXPECT_EQ(reading.running_ns, 500U);
}

TEST(Count, IsWholeOnlyIfItsCounterNeverLeftThePmu) {
  EXPECT_TRUE(Count::between({10, 100, 50}, {30, 200, 150}).whole());
  const Count shared = Count::between({10, 100, 100}, {30, 200, 125});
  EXPECT_FALSE(shared.whole());
  EXPECT_EQ(shared.scaled(), 80U);
  EXPECT_EQ(shared.running_share(), 0.25);
  EXPECT_FALSE(Count::between({}, {0, 100, 0}).counted());
  EXPECT_FALSE(Count::between({}, {.kind = Reading::Kind::failed}).counted());
  EXPECT_FALSE(Count::between({1, 5, 5, Reading::Kind::stale_times}, {9, 90, 50}).counted());
}

TEST(PmuVerdict, CatchesAPmuThatCountsNothingOrWrongly) {
  using enum PmuSelfTest::Verdict;
  EXPECT_EQ(judge_pmu(1'000'000, 0, -1).verdict, counts_nothing);
  EXPECT_EQ(judge_pmu(1'000'000, 500'000, 500'000).verdict, miscounts);
  EXPECT_EQ(judge_pmu(1'000'000, 1'000'100, 0).verdict, miscounts);
  EXPECT_EQ(judge_pmu(1'000'000, 1'000'100, -1).verdict, good);
  EXPECT_FALSE(judge_pmu(1'000'000, 1'000'100, -1).direct_reads);
}

// Out of the sanitizers' sight, mmap included: their own memory would fault too.
__attribute__((no_sanitize("address", "thread"))) void fault_in(std::size_t pages) {
  const std::size_t page = getpagesize();
  const std::size_t bytes = pages * page;
  char* memory = reinterpret_cast<char*>(syscall(SYS_mmap, nullptr, bytes, long{PROT_WRITE},
                                                 long{MAP_PRIVATE | MAP_ANONYMOUS}, -1L, 0L));
  syscall(SYS_madvise, memory, bytes, long{MADV_NOHUGEPAGE});
  for (std::size_t i = 0; i < pages; ++i) static_cast<volatile char*>(memory)[i * page] = 1;
  syscall(SYS_munmap, memory, bytes);
}

TEST(ThreadCounters, CountOnlyTheirOwnThreadAndNeverGuess) {
  const ThreadCounters counters(parse_events("page-faults:u,context-switches:u"));
  std::array<std::int64_t, 2> before{};
  std::array<std::int64_t, 2> after{};
  std::thread other(fault_in, 3000);
  counters.read(before);
  fault_in(2000);
  other.join();
  counters.read(after);
  EXPECT_NEAR(after[0] - before[0], 2000, 20);
  EXPECT_EQ(counters.origin(0), "read");
  EXPECT_EQ(after[1], kUnknown);
  EXPECT_EQ(counters.origin(1), "");
}

TEST(Meter, NestsRegions) {
  Meter meter("page-faults,context-switches:u,task-clock");
  Counts outer;
  Counts inner;
  {
    const Meter::Region whole(meter, outer);
    fault_in(1000);
    const Meter::Region part(meter, inner);
    fault_in(2000);
  }
  EXPECT_NEAR(outer[0].value, 3000, 30);
  EXPECT_NEAR(inner[0].value, 2000, 20);
  EXPECT_GT(outer[2].value, inner[2].value);
  EXPECT_EQ(outer[1].status, SHIM_NOT_COUNTED);
  EXPECT_EQ(outer[1].value, -1);
  EXPECT_STREQ(meter.event(0).levels, "user");
  EXPECT_EQ(meter.event(0).overhead, 0);
  EXPECT_GT(meter.cost_ns(), 0);
}

TEST(Meter, RefusesMisuse) {
  EXPECT_EQ(shim_meter_open("page-fualts"), nullptr);
  EXPECT_THAT(shim_last_error(), HasSubstr("did you mean page-faults"));
  EXPECT_THROW(Meter(""), LibraryError);
  EXPECT_EQ(shim_meter_begin(nullptr), -1);
  const Meter meter("page-faults");
  shim_count count{5, 5, 1, SHIM_COUNTED};
  EXPECT_EQ(shim_meter_end(meter.get(), &count, 1), -1);
  EXPECT_EQ(count.status, SHIM_NOT_COUNTED);
  for (int depth = 0; depth < 64; ++depth) ASSERT_EQ(shim_meter_begin(meter.get()), 0);
  EXPECT_EQ(shim_meter_begin(meter.get()), -1);
  EXPECT_EQ(shim_meter_end(meter.get(), &count, 1), 0);
  EXPECT_EQ(shim_meter_describe(meter.get(), 1), nullptr);
}

TEST(Meter, RefusesAnotherThreadEvenInItsOwnersPlace) {
  shim_meter* meter = nullptr;
  std::thread([&] { meter = shim_meter_open("page-faults"); }).join();
  std::thread([&] {
    const Meter its_own("page-faults");
    EXPECT_EQ(shim_meter_begin(meter), -1);
    EXPECT_THAT(shim_last_error(), HasSubstr("another thread"));
  }).join();
  shim_meter_close(meter);
}

TEST(Meter, RefusesAChildThatCanStillOpenItsOwn) {
  shim_meter* meter = shim_meter_open(nullptr);
  ASSERT_EQ(shim_meter_begin(meter), 0);
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = shim_meter_end(meter, nullptr, 0) == -1 &&
                         std::string_view(shim_last_error()).find("fork") != std::string::npos;
    // Its pages may lie where the parent's did, and must survive the closing of those.
    shim_meter* own = shim_meter_open(nullptr);
    shim_meter_close(meter);
    _exit(refused && shim_meter_begin(own) == 0 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(shim_meter_end(meter, nullptr, 0), 0);
  shim_meter_close(meter);
}

class WithPmu : public testing::Test {
 protected:
  static constexpr std::int64_t kLoop = 20'000'000;

  void SetUp() override {
    self_test = run_pmu_self_test();
    ASSERT_NE(self_test.verdict, PmuSelfTest::Verdict::miscounts) << self_test.finding;
    if (!self_test.direct_reads) GTEST_SKIP() << self_test.finding << "; " << self_test.remedy;
    // On a hybrid machine a thread's counters belong to one kind of core.
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_getaffinity(0, sizeof before_, &before_);
    sched_setaffinity(0, sizeof here, &here);
  }
  void TearDown() override { sched_setaffinity(0, sizeof before_, &before_); }

  // Names for the same event, more of them than any PMU has counters.
  static std::string many_instruction_events() {
    std::string list = "instructions";
    for (int i = 1; i < 20; ++i) list += ",instructions:" + std::string(i, 'u');
    return list;
  }

  PmuSelfTest self_test;

 private:
  cpu_set_t before_{};
};

TEST_F(WithPmu, DirectReadsAgreeWithRead) {
  for (const Event& event : parse_events("instructions:u,cycles:u")) {
    const PinnedCounter counter(make_attr(*encoding_on(event, sched_getcpu()), event.levels), true,
                                0, -1);
    ASSERT_TRUE(counter.is_direct());
    run_known_loop(kLoop);
    const std::int64_t direct = counter.read();
    const std::int64_t through_kernel = counter.read_through_kernel();
    EXPECT_NEAR(direct, through_kernel, 0.01 * through_kernel) << event.name;
    std::printf("%s: %ld direct, %ld by read\n", event.name.c_str(), direct, through_kernel);
  }
}

TEST_F(WithPmu, ThreadCountersAreWholeOrUnknown) {
  const ThreadCounters counters(parse_events(many_instruction_events(), Levels::user));
  std::vector<std::int64_t> before(counters.size());
  std::vector<std::int64_t> after(counters.size());
  counters.read(before);
  run_known_loop(kLoop);
  counters.read(after);
  EXPECT_EQ(counters.origin(0), "rdpmc");
  EXPECT_EQ(after.back(), kUnknown);
  EXPECT_THAT(counters.why_not(counters.size() - 1), HasSubstr("no hardware counter is free"));
  for (std::size_t i = 0; i < counters.size(); ++i) {
    if (counters.origin(i).empty()) continue;
    EXPECT_NEAR(after[i] - before[i], kLoop, 0.01 * kLoop) << i;
  }
}

TEST_F(WithPmu, MeterCountsAKnownLoopByEitherMethod) {
  for (const auto& [events, method] : {std::pair("instructions,cycles", "direct"),
                                       std::pair("instructions,page-faults", "read")}) {
    Meter meter(events);
    Counts counts;
    {
      const Meter::Region region(meter, counts);
      run_known_loop(kLoop);
    }
    EXPECT_STREQ(meter.event(0).method, method);
    EXPECT_EQ(counts[0].status, SHIM_COUNTED);
    EXPECT_NEAR(counts[0].value, kLoop, 0.01 * kLoop);
    EXPECT_GT(meter.event(0).overhead, 0);
    std::printf("meter, %s: %ld of %ld\n", method, counts[0].value, kLoop);
  }
}

TEST_F(WithPmu, MetersTaskClockIsTheThreadsCpuTime) {
  Meter meter("instructions,task-clock");
  Counts counts;
  const std::int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  {
    const Meter::Region region(meter, counts);
    run_known_loop(kLoop);
    usleep(50'000);
  }
  const std::int64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
  EXPECT_NEAR(counts[1].value, used_ns, 0.1 * used_ns);
}

TEST_F(WithPmu, MeterMarksAndScalesMultiplexedCounts) {
  constexpr std::int64_t kLong = 10 * kLoop;  // several turns for each group
  Meter meter(many_instruction_events().c_str());
  Counts counts;
  {
    const Meter::Region region(meter, counts);
    run_known_loop(kLong);
  }
  for (const shim_count& count : counts) {
    EXPECT_EQ(count.status, SHIM_MULTIPLEXED);
    EXPECT_LT(count.raw, count.value);
    EXPECT_NEAR(count.value, kLong, 0.2 * kLong);
  }
}

}  // namespace
}  // namespace shim
