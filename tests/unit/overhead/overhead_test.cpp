#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "base/error.hpp"
#include "base/files.hpp"
#include "record/overhead/overhead.hpp"
#include "unit/fake_root.hpp"

namespace shim {
namespace {

using testing::HasSubstr;

TEST(Slowdown, MatchesAnIntervalWorkedByHand) {
  // The ratios 1, 2 and 4 have logarithms whose mean and deviation are both ln 2. With two degrees
  // of freedom Student's t is 4.3027.
  const std::vector<TimedPair> pairs = {{100, 100}, {1000, 2000}, {10'000, 40'000}};
  const Slowdown slowdown = estimate_slowdown(pairs).value_or(Slowdown{});
  EXPECT_EQ(slowdown.plain_ns, 1000);
  EXPECT_EQ(slowdown.observed_ns, 2000);
  EXPECT_NEAR(slowdown.estimate, 1, 1e-9);
  EXPECT_NEAR(slowdown.low, std::pow(2, 1 - 4.3027 / std::sqrt(3)) - 1, 1e-3);
  EXPECT_NEAR(slowdown.high, std::pow(2, 1 + 4.3027 / std::sqrt(3)) - 1, 1e-3);
  EXPECT_FALSE(estimate_slowdown(std::span(pairs).first(1)));
  EXPECT_FALSE(estimate_slowdown(std::vector<TimedPair>{{1, 1}, {0, 1}}));
}

TEST(Slowdown, TheIntervalHoldsTheTruthAsOftenAsItClaims) {
  std::mt19937 random(2015);
  std::lognormal_distribution noise(0.0, 0.1);
  int held = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::vector<TimedPair> pairs;
    for (const double drift : {1e9, 2e9, 3e9, 4e9, 5e9}) {
      pairs.push_back(
          {std::llround(drift * noise(random)), std::llround(1.2 * drift * noise(random))});
    }
    const Slowdown slowdown = estimate_slowdown(pairs).value_or(Slowdown{});
    held += slowdown.low <= 0.2 && 0.2 <= slowdown.high ? 1 : 0;
  }
  EXPECT_NEAR(held, 950, 25);
}

TEST(Overhead, ClaimsASlowdownOnlyWhenTheIntervalDoes) {
  EXPECT_THAT(render_overhead({.elapsed = {{1000, 1100}, {2000, 2200}}}),
              HasSubstr("slows the command by 10.0%"));
  const std::string noisy =
      render_overhead({.elapsed = {{1000, 1300}, {1000, 900}}, .lost_events = 1234});
  EXPECT_THAT(noisy, HasSubstr("no slowdown stands out"));
  EXPECT_THAT(noisy, HasSubstr("lost 1,234 events"));
}

// The command notes each of its runs in a log: "o" if it was observed, and "p" if not.
class Alternation : public testing::Test {
 protected:
  OverheadPlan plan(int pairs, const std::string& then = "") {
    root_.write("kind", "p");
    const std::string script = "cd " + root_.path() + "; read k < kind; printf $k >> log; " + then;
    return {.command = {"sh", "-c", script}, .pairs = pairs, .observe = [this](const auto& work) {
              root_.write("kind", "o");
              work();
              root_.write("kind", "p");
              return 5;
            }};
  }
  std::string log() { return read_file(root_.path() + "/log").value_or(""); }

 private:
  FakeRoot root_;
};

TEST_F(Alternation, WarmsUpAndThenTakesTurnsAtGoingFirst) {
  const OverheadRuns runs = measure_overhead(plan(3, "[ $k = p ] || sleep 0.02; exit 3"));
  EXPECT_EQ(log(), "poppoop");
  EXPECT_EQ(runs.lost_events, 15);
  EXPECT_EQ(runs.status, 3);
  ASSERT_EQ(runs.elapsed.size(), 3);
  for (const TimedPair& pair : runs.elapsed) EXPECT_GE(pair.observed_ns, 20'000'000);
}

TEST_F(Alternation, RefusesACommandWhoseOutcomeChanges) {
  EXPECT_THAT([&] { measure_overhead(plan(3, "[ $k = p ]")); },
              testing::ThrowsMessage<Error>(HasSubstr("status 0 and later with 1")));
}

TEST_F(Alternation, KeepsTheWholePairsWhenInterrupted) {
  // The sixth run is the first of the third pair.
  EXPECT_EQ(measure_overhead(plan(10, "[ $(wc -c < log) != 6 ] || kill -INT $PPID")).elapsed.size(),
            2);
}

}  // namespace
}  // namespace shim
