#include <cstdio>
#include <deque>

#include "base/text.hpp"
#include "report/text/compare_text.hpp"
#include "report/text/json_output.hpp"
#include "tools/shimreport/commands.hpp"
#include "tools/shimreport/input.hpp"

namespace shim {
namespace {

Usage compare_usage() {
  return {"shimreport compare A B [--fail-if CONDITION] [--json] [OPTION...]", R"(
Says which latencies changed from recording A to recording B, each with a confidence interval.
A condition is about the tagged requests, or without tags about each syscall, unless it names a
series. It fails, with status 1, if the change is beyond its limit and is not noise.)",
          with_filter_flags(
              {{"fail-if", "CONDITION", "such as 'p99>+10%' or 'syscall:read:p50>+2us'", true},
               {"also-a", "FILE", "another run like A, to measure the noise between runs", true},
               {"also-b", "FILE", "another run like B", true},
               {"json", "", "print JSON"}}),
          R"(
shimreport compare old.shim new.shim
shimreport compare old.shim new.shim --fail-if 'p99>+10%'
shimreport compare old1.shim new1.shim --also-a old2.shim --also-b new2.shim)"};
}

// One side's recordings.
class Side {
 public:
  Side(const CommandLine& line, const std::string& first, const std::string& flag) {
    std::vector<std::string> paths = line.values(flag);
    paths.insert(paths.begin(), first);
    for (const std::string& path : paths) {
      Input& input = inputs_.emplace_back(path, window_of(line));
      runs_.push_back(
          collectors_.emplace_back(input.analyse<SeriesCollector>(filter_of(line))).get());
    }
  }

  [[nodiscard]] const Runs& runs() const noexcept { return runs_; }

 private:
  std::deque<Input> inputs_;
  std::vector<std::unique_ptr<SeriesCollector>> collectors_;
  Runs runs_;
};

// Says how the condition fared, and whether it passed.
bool report_gate(const GateResult& gate) {
  const std::string condition = "'" + printable(gate.condition.text) + "'";
  for (const Change& change : gate.failed)
    say("failed " + condition + ": " + describe_change(change));
  for (const Change& change : gate.uncertain) {
    warn("beyond " + condition + ", but it may be noise: " + describe_change(change));
  }
  if (gate.judged != 0) return gate.failed.empty();
  say(condition + " cannot be judged on fewer than " +
      std::to_string(gate.condition.statistic.least_count) + " values a side; record for longer");
  return gate.uncertain.empty();
}

}  // namespace

int compare_command(const std::vector<std::string>& arguments) {
  const auto line = CommandLine::parse(compare_usage(), arguments);
  if (!line) return 0;
  const std::vector<std::string> files = files_of(*line, 2);
  std::vector<Condition> conditions;
  for (const std::string& text : line->values("fail-if"))
    conditions.push_back(Condition::parse(text));

  const Side before(*line, files[0], "also-a");
  const Side after(*line, files[1], "also-b");
  const std::vector<Change> changes = compare(before.runs(), after.runs());
  if (!line->has("json")) print(render_comparison(before.runs(), after.runs(), changes));
  std::fflush(stdout);  // the verdicts come after the table, even in a log of both streams

  std::vector<GateResult> gates;
  bool passed = true;
  for (const Condition& condition : conditions) {
    passed &= report_gate(gates.emplace_back(check(condition, before.runs(), after.runs())));
  }
  if (line->has("json")) print(compare_json(before.runs(), after.runs(), changes, gates));
  return passed ? 0 : 1;
}

}  // namespace shim
