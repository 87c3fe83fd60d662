#include "report/text/row_builder.hpp"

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

void RowBuilder::add(const Field& field, Cell cell) {
  if (head_ != nullptr) head_->fields.push_back(field);
  cells_.push_back(std::move(cell));
}

void RowBuilder::text(const char* key, const char* heading, std::string_view text) {
  add({key, heading, Field::Kind::text}, text_cell(text));
}

void RowBuilder::id(const char* key, const char* heading, std::int32_t id) {
  add({key, heading, Field::Kind::id}, id_cell(id));
}

void RowBuilder::count(const char* key, const char* heading, std::int64_t count) {
  add({key, heading, Field::Kind::count}, number_cell(count));
}

void RowBuilder::duration(const std::string& key, const std::string& heading, std::int64_t ns) {
  add({key, heading, Field::Kind::duration}, number_cell(ns));
}

void RowBuilder::times(const StateTimes& time, std::initializer_list<State> states) {
  for (const State state : states) {
    const std::string name(name_of(state));
    const bool known = time[state] != 0 || is_recorded(state, health_.info.signals);
    duration(name + "_ns", name, known ? time[state] : kUnknown);
  }
}

void RowBuilder::syscall_count(std::int64_t calls) {
  count("calls", "calls", calls != 0 || health_.info.signals.syscall ? calls : kUnknown);
}

void RowBuilder::percentiles(const Distribution& values, const std::string& prefix,
                             const std::string& heading, bool brief) {
  const auto unless_brief = [&](const char* name) { return brief ? "" : heading + name; };
  duration(prefix + "p50_ns", unless_brief("p50"), values.percentile(0.5));
  duration(prefix + "p99_ns", heading + "p99", values.percentile(0.99));
  duration(prefix + "p999_ns", unless_brief("p99.9"), values.percentile(0.999));
  duration(prefix + "max_ns", unless_brief("max"), values.max());
}

void RowBuilder::counter_group(const std::string& group, const Counts& counts, bool has_rows,
                               bool shown) {
  if (head_ != nullptr) head_->groups.push_back(group);
  const std::vector<Column>& columns = health_.info.columns;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].kind != Column::Kind::counter) continue;
    const std::int64_t sum = !has_rows && health_.counted(i) ? 0 : counts[i];
    add({columns[i].name, shown ? columns[i].name : "", Field::Kind::count, group},
        number_cell(sum));
  }
}

void RowBuilder::counters(const Counts& counts, bool has_rows) {
  counter_group("counters", counts, has_rows, true);
  add({"ipc", "IPC", Field::Kind::ratio}, instructions_per_cycle(health_.info.columns, counts));
}

void RowBuilder::idle_counters(const Counts& counts, bool has_rows) {
  counter_group("idle_counters", counts, has_rows, false);
}

}  // namespace shim
