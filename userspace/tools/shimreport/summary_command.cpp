#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "report/text/health_text.hpp"
#include "report/text/json_output.hpp"
#include "report/text/summary_tables.hpp"
#include "tools/shimreport/commands.hpp"
#include "tools/shimreport/input.hpp"

namespace shim {
namespace {

Usage summary_usage() {
  return {"shimreport summary FILE [--json | --csv] [--by TABLE] [OPTION...]",
          "Adds up a recording: time, calls, latencies and counters. Loss comes first.",
          with_filter_flags(
              {{"json", "", "print JSON, with every row"},
               {"csv", "", "print one table as CSV, with every row: tasks, unless --by is given"},
               {"by", "LIST",
                "only these tables: cpus, tasks, processes, syscalls, interrupts, faults, tags, "
                "idle, idle_ends, siblings, levels"},
               {"rows", "N", "show this many rows of each table (default 10)"}}),
          R"(
shimreport summary shim.csv
shimreport summary run.shim --comm redis-server --from 1s --to 2s
shimreport summary run.shim --by syscalls --csv > syscalls.csv)"};
}

// The singular will do too: --by task.
std::vector<Table> choose_tables(const std::vector<Table>& tables, std::string_view list) {
  std::vector<std::string> keys;
  keys.reserve(tables.size());
  for (const Table& table : tables) keys.push_back(table.key);
  std::vector<Table> chosen;
  for (const std::string_view word : split(list, ',')) {
    const std::string name(trim(word));
    const auto table = std::ranges::find_if(tables, [&](const Table& candidate) {
      return candidate.key == name || candidate.key == name + "s" || candidate.key == name + "es";
    });
    if (table == tables.end()) {
      throw usage_error("--by: there is no table '" + printable(name) + "'",
                        "choose from " + join(keys, ", "));
    }
    chosen.push_back(*table);
  }
  return chosen;
}

// Before the file is read, which may take a while.
void check_table_choice(const CommandLine& line) {
  refuse_together(line, "json", "csv");
  const NameTable names;
  Summary blank;
  blank.begin({}, names);
  const auto chosen = choose_tables(summary_tables(blank), line.value("by").value_or("tasks"));
  if (chosen.empty() || (line.has("csv") && chosen.size() > 1)) {
    throw usage_error("--by names " + std::to_string(chosen.size()) + " tables",
                      "name one for CSV, and otherwise one or more");
  }
}

}  // namespace

int summary_command(const std::vector<std::string>& arguments) {
  const auto line = CommandLine::parse(summary_usage(), arguments);
  if (!line) return 0;
  const std::string path = files_of(*line, 1).front();
  const std::size_t most_rows = count_flag(*line, "rows").value_or(10);
  const Filter filter = filter_of(*line);
  check_table_choice(*line);

  Input input(path, window_of(*line));
  const auto summary = input.analyse<Summary>(filter);
  const Health& health = summary->health();
  std::vector<Table> tables = summary_tables(*summary);
  if (!filter.empty() && std::ranges::all_of(summary->by_cpu(), [](const auto& cpu) {
        return cpu.second.time.total() == cpu.second.time[State::lost];
      })) {
    warn("no row passes the filter");
  }
  if (line->has("by") || line->has("csv")) {
    tables = choose_tables(tables, line->value("by").value_or("tasks"));
  }

  if (line->has("json")) {
    print(summary_json(health, tables));
  } else if (line->has("csv")) {
    warn_of_doubts(health);
    print(render_csv(tables.front()));
  } else {
    print(render_health(health));
    for (const Table& table : tables) {
      if (!table.rows.empty() || line->has("by")) print('\n' + render_text(table, most_rows));
    }
  }
  return 0;
}

}  // namespace shim
