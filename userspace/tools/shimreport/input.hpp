#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/filter.hpp"
#include "analysis/habits.hpp"
#include "analysis/row_analysis.hpp"
#include "base/cli/flag_values.hpp"
#include "base/cli/status_line.hpp"
#include "formats/reader.hpp"
#include "report/text/health_text.hpp"
#include "tools/shimreport/window.hpp"

// What the commands share: their flags for choosing rows, and reading a file through them.

namespace shim {

// `flags`, then --from, --to and --cpu.
std::vector<Flag> with_window_flags(std::vector<Flag> flags);
// `flags`, then those and --pid, --tid, --comm, --cgroup and --name.
std::vector<Flag> with_filter_flags(std::vector<Flag> flags);

WindowRequest window_of(const CommandLine& line);
Filter filter_of(const CommandLine& line);

// The operands, if there are `count` of them.
std::vector<std::string> files_of(const CommandLine& line, std::size_t count);
// --output, which must not be the file that is read.
std::string output_of(const CommandLine& line, const std::string& input);

// For output that has no room for the health lines: puts them on standard error.
void warn_of_doubts(const Health& health);
void print(std::string_view text);

// A file, seen through a window. The sinks that it has fed must not outlive it.
class Input {
 public:
  // A file with more is refused.
  static constexpr std::size_t kMostNames = 4'000'000;

  Input(const std::string& path, WindowRequest window, CpuList cpus = {});
  ~Input();

  // From now on, sinks get the task table without command lines and titles.
  void hide_command_lines() noexcept { hides_command_lines_ = true; }

  ReadReport read(RowSink& sink);
  // The first of the two readings that a ThreadAnalysis needs.
  Habits learn_habits(const Filter& filter);

  // A Sink(arguments...), derived from RowAnalysis, that has taken the rows. Warns of a filter that
  // matches nothing.
  template <typename Sink, typename... Arguments>
  std::unique_ptr<Sink> analyse(const Arguments&... arguments) {
    auto sink = std::make_unique<Sink>(arguments...);
    run_analysis(*sink);
    return sink;
  }

  // Throws if the window has let none of the file's rows through.
  void require_rows(std::int64_t rows, const ReadReport& report) const;

 private:
  class Front;

  void run_analysis(RowAnalysis& analysis);
  // `analysis` is null unless `sink` is one.
  RowSink& in_front_of(RowSink& sink, RowAnalysis* analysis);

  std::string path_;
  StatusLine status_;
  Reader reader_;
  WindowRequest window_;
  CpuList cpus_;
  bool hides_command_lines_ = false;
  // A command may read the file several times, and gives each warning once.
  bool has_checked_window_ = false;
  bool has_warned_of_filter_ = false;
  std::unique_ptr<Front> front_;
};

}  // namespace shim
