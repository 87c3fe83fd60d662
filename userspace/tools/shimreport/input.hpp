#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/filter.hpp"
#include "analysis/health.hpp"
#include "base/cli/flag_values.hpp"
#include "base/cli/status_line.hpp"
#include "formats/reader.hpp"

// What the commands share: their flags for choosing rows, and reading a file through them.

namespace shim {

// `flags`, then --from, --to and --cpu.
std::vector<Flag> with_window_flags(std::vector<Flag> flags);
// `flags`, then those and --pid, --tid, --comm and --name.
std::vector<Flag> with_filter_flags(std::vector<Flag> flags);

TimeWindow window_of(const CommandLine& line);
Filter filter_of(const CommandLine& line);

// The operands, if there are `count` of them.
std::vector<std::string> files_of(const CommandLine& line, std::size_t count);
// --output, which must not be the file that is read.
std::string output_of(const CommandLine& line, const std::string& input);

void note_reading(Health& health, const ReadReport& report);
// For output that has no room for the health lines: puts them on standard error.
void warn_of_doubts(const Health& health);
void print(std::string_view text);

// A file, seen through a window. The sinks that it has fed must not outlive it.
class Input {
 public:
  Input(const std::string& path, TimeWindow window, CpuList cpus = {});

  ReadReport read(RowSink& sink);

  // A Sink(arguments...) that has taken the rows, in one pass where the file allows it.
  template <typename Sink, typename... Arguments>
  std::unique_ptr<Sink> analyse(const Arguments&... arguments) {
    std::unique_ptr<Sink> sink;
    const ReadReport report = reader_.read_restarting([&]() -> RowSink& {
      sink = std::make_unique<Sink>(arguments...);
      return through_window(*sink);
    });
    status_.clear();
    note_reading(sink->health(), report);
    require_rows(sink->health().rows, report);
    return sink;
  }

  // Throws if the window has let none of the file's rows through.
  void require_rows(std::int64_t rows, const ReadReport& report) const;

 private:
  RowSink& through_window(RowSink& sink);

  StatusLine status_;
  Reader reader_;
  TimeWindow window_;
  CpuList cpus_;
  std::unique_ptr<Crop> crop_;
};

}  // namespace shim
