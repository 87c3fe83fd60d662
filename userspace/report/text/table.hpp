#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// One description of a table, from which the terminal, CSV, JSON and HTML forms are all made.

namespace shim {

// What was not recorded or not counted is the monostate: null in JSON, empty in CSV, "-" in text.
using Cell = std::variant<std::monostate, std::int64_t, double, std::string>;

// A number, or nothing for kUnknown.
Cell number_cell(std::int64_t value);
// An id, or nothing for kNoId.
Cell id_cell(std::int32_t id);
// Text, or nothing if it is empty.
Cell text_cell(std::string_view text);

struct Field {
  enum class Kind : std::uint8_t { text, id, count, duration, ratio };

  std::string key;      // in JSON and CSV; a field without one is only for people
  std::string heading;  // for people; a field without one is left out of their tables
  Kind kind = Kind::count;
  std::string group;  // the JSON object that holds the key, if it is nested
};

struct Table {
  std::string key;
  std::string title;
  std::vector<Field> fields;
  std::vector<std::vector<Cell>> rows;  // the most important first
  std::vector<std::string> groups;      // present in JSON even if no field is in them
  std::size_t more_rows = 0;            // that follow `rows` and are not held
};

// A table whose rows are made one at a time, since all of them might not fit in memory.
struct LazyTable {
  Table head;  // without rows
  std::size_t size = 0;
  std::function<std::vector<Cell>(std::size_t)> row;

  [[nodiscard]] Table first(std::size_t most_rows) const;
};

// Takes a long output piece by piece.
using TextSink = std::function<void(std::string_view)>;

// A cell as people read it: "1.25 ms", "12,000", "-".
std::string format_cell(const Cell& cell, Field::Kind kind);

// The fields worth showing to people: those with a heading, and something other than nothing or 0
// in the first `most_rows` rows.
std::vector<std::size_t> shown_fields(const Table& table, std::size_t most_rows);

// The title and the first `most_rows` rows, with a line on how many more there are.
std::string render_text(const Table& table, std::size_t most_rows);

// RFC 4180, with every field and row. For a terminal, names are made printable.
void write_csv(const LazyTable& table, bool for_terminal, const TextSink& out);

}  // namespace shim
