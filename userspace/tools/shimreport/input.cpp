#include "tools/shimreport/input.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cstdio>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "formats/csv/csv_fields.hpp"
#include "report/text/health_text.hpp"

namespace shim {
namespace {

std::vector<std::int32_t> ids_of(const CommandLine& line, const std::string& flag) {
  std::vector<std::int32_t> ids;
  for (const std::string& list : line.values(flag)) {
    for (const std::string_view word : split(list, ',')) {
      const auto id = parse_integer<std::int32_t>(trim(word));
      if (!id || *id <= 0) {
        throw bad_value(flag, word, "is not an id", "give numbers, such as 812 or 812,815");
      }
      ids.push_back(*id);
    }
  }
  return ids;
}

bool same_file(const std::string& a, const std::string& b) {
  struct stat first {};
  struct stat second {};
  return ::stat(a.c_str(), &first) == 0 && ::stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace

std::vector<Flag> with_window_flags(std::vector<Flag> flags) {
  flags.insert(flags.end(), {{"from", "TIME", "start this long into the recording, such as 1.5s"},
                             {"to", "TIME", "end this long into the recording"},
                             {"cpu", "CPUS", "only these CPUs, such as 3 or 2-5,7"}});
  return flags;
}

std::vector<Flag> with_filter_flags(std::vector<Flag> flags) {
  flags = with_window_flags(std::move(flags));
  flags.insert(flags.end(),
               {{"pid", "LIST", "only these processes", true},
                {"tid", "LIST", "only these threads", true},
                {"comm", "NAME", "only tasks of this name; may be repeated", true},
                {"name", "NAME", "only this syscall, interrupt or tag; may be repeated", true}});
  return flags;
}

TimeWindow window_of(const CommandLine& line) {
  TimeWindow window;
  window.from_ns = time_flag(line, "from").value_or(window.from_ns);
  window.to_ns = time_flag(line, "to").value_or(window.to_ns);
  if (window.to_ns <= window.from_ns) {
    throw usage_error("--to is not after --from", "both count from the start of the recording");
  }
  return window;
}

Filter filter_of(const CommandLine& line) {
  Filter filter{
      {}, ids_of(line, "pid"), ids_of(line, "tid"), line.values("comm"), line.values("name")};
  if (const auto text = line.value("cpu"); text && *text != "all") {
    filter.cpus = parse_cpu_list(*text).value_or(CpuList{});
    if (filter.cpus.empty()) {
      throw bad_value("cpu", *text, "is not a list of CPUs", "give one like 3 or 2-5,7");
    }
  }
  return filter;
}

std::vector<std::string> files_of(const CommandLine& line, std::size_t count) {
  std::vector<std::string> files = line.operands();
  files.insert(files.end(), line.command().begin(), line.command().end());
  if (files.size() == count) return files;
  throw usage_error(
      std::to_string(files.size()) + (files.size() == 1 ? " file is" : " files are") + " given",
      count == 1 ? "give one recording, in CSV or .shim" : "give two recordings");
}

std::string output_of(const CommandLine& line, const std::string& input) {
  const auto output = line.value("output");
  if (!output) throw usage_error("no output file is given", "name one with -o");
  if (same_file(*output, input) || same_file(*output, input + std::string(kSidecarSuffix))) {
    throw usage_error("the output would overwrite the recording", "name another file with -o");
  }
  return *output;
}

void note_reading(Health& health, const ReadReport& report) {
  health.gaps = report.gap_count;
  health.gap_ns = report.gap_ns;
  health.damaged_chunks = report.damaged_chunks;
  health.cut = report.cut;
  health.missing = report.missing;
  health.assumed = report.assumptions;
}

void warn_of_doubts(const Health& health) {
  for (const std::string& doubt : describe_doubts(health)) warn(printable(doubt));
  for (const std::string& assumed : health.assumed) say(assumed);
}

// run_tool() reports a failed write.
void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

Input::Input(const std::string& path, TimeWindow window, CpuList cpus)
    : reader_(path), window_(window), cpus_(std::move(cpus)) {
  reader_.watch([this, path](int pass, double share) {
    if (!status_.is_due()) return;
    const std::string again = pass > 1 ? fmt::format(", pass {}", pass) : "";
    status_.show(fmt::format("{:3.0f}% of {}{}", 100 * share, path, again));
  });
}

RowSink& Input::through_window(RowSink& sink) {
  if (window_.whole() && cpus_.empty()) return sink;
  crop_ = std::make_unique<Crop>(window_, cpus_, sink);
  return *crop_;
}

ReadReport Input::read(RowSink& sink) {
  ReadReport report = reader_.read(through_window(sink));
  status_.clear();
  return report;
}

void Input::require_rows(std::int64_t rows, const ReadReport& report) const {
  if (rows != 0 || report.rows == 0) return;
  const RecordingInfo& info = report.info;
  const std::string length =
      info.end_ns == kUnknown ? "" : " and lasts " + format_duration(info.end_ns - info.start_ns);
  throw Error(cpus_.empty() ? "no row lies within --from and --to"
                            : "no row lies within --cpu, --from and --to",
              "the recording is of CPUs " + format_cpu_list(info.cpus) + length);
}

}  // namespace shim
