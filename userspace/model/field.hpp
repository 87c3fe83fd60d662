// How a table's columns are declared. The declarations themselves are in schema.hpp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "model/recording_info.hpp"
#include "model/row.hpp"

namespace shim {

// No recording has more CPUs than this, and readers refuse a file that does.
inline constexpr std::int32_t kMaxRecordedCpus = 65'536;
// Times and durations lie below this (73 years), so that adding a few of them cannot overflow.
inline constexpr std::int64_t kMaxTimeNs = std::int64_t{1} << 61;
inline constexpr std::size_t kMaxFields = 64;

// A column's type, which also fixes the value that stands for an empty cell.
enum class CellType : std::uint8_t {
  time,    // int64 on CLOCK_MONOTONIC; empty is kUnknown
  offset,  // a time, shown from the start of the recording
  amount,  // int64 from 0; empty is kUnknown
  id,      // int32 from 0; empty is kNoId
  cpu,     // an id below kMaxRecordedCpus
  count,   // uint32; an empty cell reads as 0
  key,     // uint64; empty is 0
  ratio,   // int32 in units of 1 / kCpcScale; empty is kNoId
  flag,    // bool; an empty cell reads as false
  word,    // an enumeration that has words_of() and for_unknown_word()
  name,    // NameId; empty is kNoName
  text,    // std::string
};

// What the parts of a split row have in a column.
enum class OnSplit : std::uint8_t {
  copy,       // every part has the row's value
  bounds,     // each part's own start or length
  first,      // the first part has the value, and the others are empty
  last,       // the last part has the value, and the others are empty
  share,      // shared out by time, so that the parts add up to the whole
  continues,  // true on the later parts of a call
};

// Which recordings have a column.
enum class Presence : std::uint8_t { always, sample_mode, with_tasks };

// How a .shim file holds a column. The numbers are stored: see docs/shim-format.md.
enum class Coding : std::uint8_t {
  shape = 0,         // with the other values that many records have in common
  plain = 1,         // a number for each record
  difference = 2,    // the difference from the column's previous value
  after_cpu = 3,     // the difference from the end of the CPU's previous row
  before_start = 4,  // the difference from the row's start_ns
  text = 5,          // bytes for each record
  derived = 6,       // not stored
};

struct FieldSpec {
  std::string_view name;
  CellType type = CellType::amount;
  std::string_view meaning;  // one or two sentences; `code` is in backticks
  Coding coding = Coding::shape;
  OnSplit on_split = OnSplit::copy;
  Presence presence = Presence::always;
  bool required = false;  // never empty, and a table without the column cannot be read
};

constexpr bool is_present(const FieldSpec& field, const RecordingInfo& info) {
  if (field.presence == Presence::sample_mode) return info.mode == Mode::sample;
  return field.presence == Presence::always || info.has_tasks;
}

// Ties a column to the struct member that holds it.
template <auto Member>
struct SchemaField {
  static constexpr auto kMember = Member;
  FieldSpec spec;
};

// Specialised for each table's struct, with kTable, its name, and kFields, a tuple of SchemaField.
// The first field is the time by which the table is ordered.
template <typename Record>
struct Schema;

template <typename Record>
inline constexpr std::size_t kFieldCount = std::tuple_size_v<decltype(Schema<Record>::kFields)>;

// One column of a table, as a type, so that code for it is chosen at compile time.
template <typename Record, std::size_t Index>
struct FieldAt {
  static constexpr std::size_t kIndex = Index;
  static constexpr FieldSpec kSpec = std::get<Index>(Schema<Record>::kFields).spec;
  static constexpr CellType kType = kSpec.type;
  static constexpr auto kMember =
      std::tuple_element_t<Index, decltype(Schema<Record>::kFields)>::kMember;
  using Value = std::remove_reference_t<decltype(std::declval<Record&>().*kMember)>;

  static constexpr Value& of(Record& record) { return record.*kMember; }
  static constexpr const Value& of(const Record& record) { return record.*kMember; }

  static constexpr Value empty() {
    if constexpr (std::is_same_v<Value, std::int64_t>) {
      return kUnknown;
    } else if constexpr (std::is_same_v<Value, std::int32_t>) {
      return kNoId;
    } else {
      return Value{};
    }
  }
};

// Calls visit(FieldAt<Record, I>{}) for each column, in the order of the CSV header.
template <typename Record, typename Visit>
constexpr void for_each_field(Visit&& visit) {
  static_assert(kFieldCount<Record> <= kMaxFields);
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    (visit(FieldAt<Record, Index>{}), ...);
  }
  (std::make_index_sequence<kFieldCount<Record>>{});
}

// The same columns, for code that needs no values.
template <typename Record>
inline constexpr auto kFieldSpecs = std::apply(
    [](const auto&... fields) { return std::array{fields.spec...}; }, Schema<Record>::kFields);

// The largest number that a column of a numeric type may hold. The smallest is 0.
constexpr std::uint64_t largest_value(CellType type) {
  switch (type) {
    case CellType::flag:
      return 1;
    case CellType::cpu:
      return kMaxRecordedCpus - 1;
    case CellType::id:
    case CellType::ratio:
      return INT32_MAX;
    case CellType::count:
      return UINT32_MAX;
    case CellType::key:
      return UINT64_MAX;
    default:
      return kMaxTimeNs - 1;
  }
}

}  // namespace shim
