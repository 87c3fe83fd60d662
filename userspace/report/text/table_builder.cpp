#include "report/text/table_builder.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace shim {
namespace {

// Instructions and cycles must have been counted under the same modifiers, such as ":u".
Cell instructions_per_cycle(const std::vector<Column>& columns, const Counts& counts) {
  constexpr std::string_view kInstructions = "instructions";
  for (std::size_t top = 0; top < columns.size(); ++top) {
    if (!columns[top].name.starts_with(kInstructions) || counts[top] == kUnknown) continue;
    const std::string modifiers = columns[top].name.substr(kInstructions.size());
    for (std::size_t bottom = 0; bottom < columns.size(); ++bottom) {
      const std::string& name = columns[bottom].name;
      if ((name == "cycles" + modifiers || name == "cpu-cycles" + modifiers) &&
          counts[bottom] > 0) {
        return static_cast<double>(counts[top]) / static_cast<double>(counts[bottom]);
      }
    }
  }
  return {};
}

}  // namespace

TableBuilder::TableBuilder(std::string key, std::string title, const Health& health)
    : health_(health), table_{std::move(key), std::move(title)} {}

void TableBuilder::add(const Field& field, Cell cell) {
  if (table_.rows.empty()) {
    table_.fields.push_back(field);
  } else {
    table_.rows.back().push_back(std::move(cell));
  }
}

void TableBuilder::text(const char* key, const char* heading, const std::string& text) {
  add({key, heading, Field::Kind::text}, text_cell(text));
}

void TableBuilder::id(const char* key, const char* heading, std::int32_t id) {
  add({key, heading, Field::Kind::id}, id_cell(id));
}

void TableBuilder::count(const char* key, const char* heading, std::int64_t count) {
  add({key, heading, Field::Kind::count}, number_cell(count));
}

void TableBuilder::duration(const std::string& key, const std::string& heading, std::int64_t ns) {
  add({key, heading, Field::Kind::duration}, number_cell(ns));
}

void TableBuilder::times(const StateTimes& time, std::initializer_list<State> states) {
  for (const State state : states) {
    const std::string name(name_of(state));
    const bool known = time[state] != 0 || is_recorded(state, health_.info.signals);
    duration(name + "_ns", name, known ? time[state] : kUnknown);
  }
}

void TableBuilder::syscall_count(std::int64_t calls) {
  count("calls", "calls", calls != 0 || health_.info.signals.syscall ? calls : kUnknown);
}

void TableBuilder::percentiles(const Distribution& values, const std::string& prefix,
                               const std::string& heading, bool brief) {
  const auto unless_brief = [&](const char* name) { return brief ? "" : heading + name; };
  duration(prefix + "p50_ns", unless_brief("p50"), values.percentile(0.5));
  duration(prefix + "p99_ns", heading + "p99", values.percentile(0.99));
  duration(prefix + "p999_ns", unless_brief("p99.9"), values.percentile(0.999));
  duration(prefix + "max_ns", unless_brief("max"), values.max());
}

void TableBuilder::counter_group(const std::string& group, const Counts& counts, bool has_rows,
                                 bool shown) {
  if (table_.rows.empty()) table_.groups.push_back(group);
  const std::vector<Column>& columns = health_.info.columns;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].kind != Column::Kind::counter) continue;
    const std::int64_t sum = !has_rows && health_.counted(i) ? 0 : counts[i];
    add({columns[i].name, shown ? columns[i].name : "", Field::Kind::count, group},
        number_cell(sum));
  }
}

void TableBuilder::counters(const Counts& counts, bool has_rows) {
  counter_group("counters", counts, has_rows, true);
  add({"ipc", "IPC", Field::Kind::ratio}, instructions_per_cycle(health_.info.columns, counts));
}

void TableBuilder::idle_counters(const Counts& counts, bool has_rows) {
  counter_group("idle_counters", counts, has_rows, false);
}

Table TableBuilder::sorted(const std::vector<std::int64_t>& weights) {
  std::vector<std::size_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  // Ties go by content, so that the order does not depend on how the file numbered its names.
  std::ranges::sort(order, [&](std::size_t a, std::size_t b) {
    return weights[a] != weights[b] ? weights[a] > weights[b] : table_.rows[a] < table_.rows[b];
  });
  std::vector<std::vector<Cell>> rows;
  rows.reserve(order.size());
  for (const std::size_t i : order) rows.push_back(std::move(table_.rows[i]));
  table_.rows = std::move(rows);
  return std::move(table_);
}

}  // namespace shim
