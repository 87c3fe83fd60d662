#include "formats/csv/csv_writer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/csv/csv_text.hpp"
#include "model/schema.hpp"

namespace shim {
namespace {

// Small enough to stay in the cache between being filled and being copied by the kernel.
constexpr std::size_t kCsvBlockBytes = std::size_t{256} << 10;
// A sign, 20 digits, a comma, and the slack that CellWriter's eight-byte stores need.
constexpr std::size_t kLongestNumberCell = 32;

// "0000" to "9999", each in the bytes of a word.
constexpr auto kFourDigits = [] {
  std::array<std::uint32_t, 10'000> table{};
  for (std::uint32_t n = 0; n < table.size(); ++n) {
    table[n] = 0x30303030 | n / 1000 | n / 100 % 10 << 8 | n / 10 % 10 << 16 | n % 10 << 24;
  }
  return table;
}();
static_assert(std::endian::native == std::endian::little);

// Puts cells, each with its comma, into memory that is known to be large enough. It formats eight
// digits at a time, since three timestamps a row make std::to_chars most of the cost. Everything is
// inlined, so that the position stays in a register.
class CellWriter {
 public:
  explicit CellWriter(char* at) : at_(at) {}

  [[gnu::always_inline]] void text(std::string_view cell) {
    if (!cell.empty()) std::memcpy(at_, cell.data(), cell.size());
    at_ += cell.size();
    *at_++ = ',';
  }

  template <typename Integer>
  [[gnu::always_inline]] void number(Integer value) {
    auto magnitude = static_cast<std::uint64_t>(value);
    if constexpr (std::is_signed_v<Integer>) {
      if (value < 0) {
        *at_++ = '-';
        magnitude = -magnitude;
      }
    }
    digits(magnitude);
    *at_++ = ',';
  }

  template <typename Integer>
  [[gnu::always_inline]] void number_unless(Integer value, std::type_identity_t<Integer> absent) {
    if (value != absent) return number(value);
    *at_++ = ',';
  }

  void ratio(std::int32_t ten_thousandths) {
    if (ten_thousandths >= 0) {
      digits(ten_thousandths / kCpcScale);
      *at_++ = '.';
      store(kFourDigits[ten_thousandths % kCpcScale], 4);
    }
    *at_++ = ',';
  }

  void flag(bool value) {
    *at_++ = value ? '1' : '0';
    *at_++ = ',';
  }

  char* end_row() {
    at_[-1] = '\n';
    return at_;
  }

 private:
  static constexpr std::uint64_t kGroup = 100'000'000;

  [[gnu::always_inline]] static std::uint64_t eight_digits(std::uint64_t group) {
    return kFourDigits[group / 10'000] | std::uint64_t{kFourDigits[group % 10'000]} << 32;
  }

  [[gnu::always_inline]] void store(std::uint64_t characters, int count) {
    std::memcpy(at_, &characters, sizeof characters);
    at_ += count;
  }

  [[gnu::always_inline]] void leading_group(std::uint64_t group) {
    const std::uint64_t characters = eight_digits(group);
    const int zeros = std::countr_zero((characters & 0x0f0f0f0f0f0f0f0f) | 1ULL << 56) / 8;
    store(characters >> zeros * 8, 8 - zeros);
  }

  [[gnu::always_inline]] void digits(std::uint64_t value) {
    if (value < kFourDigits.size()) {
      const std::uint32_t characters = kFourDigits[value];
      const int zeros = std::countr_zero((characters & 0x0f0f0f0f) | 1U << 24) / 8;
      return store(characters >> zeros * 8, 4 - zeros);
    }
    if (value < kGroup) return leading_group(value);
    if (value < kGroup * kGroup) {
      leading_group(value / kGroup);
    } else {
      leading_group(value / kGroup / kGroup);
      store(eight_digits(value / kGroup % kGroup), 8);
    }
    store(eight_digits(value % kGroup), 8);
  }

  char* at_;
};

// `name_cells` has every name of the record.
template <typename Record>
[[gnu::always_inline, gnu::flatten]] inline void put_cells(CellWriter& cells, const Record& record,
                                                           const RecordingInfo& info,
                                                           const std::string* name_cells) {
  for_each_field<Record>([&]<typename F>(F) {
    if (!is_present(F::kSpec, info)) return;
    const auto& value = F::of(record);
    if constexpr (F::kType == CellType::offset) {
      cells.number(value - info.start_ns);
    } else if constexpr (F::kType == CellType::word) {
      cells.text(words_of(value)[static_cast<std::size_t>(value)]);
    } else if constexpr (F::kType == CellType::name) {
      cells.text(name_cells[value]);
    } else if constexpr (F::kType == CellType::text) {
      cells.text(name_to_field(value));
    } else if constexpr (F::kType == CellType::flag) {
      cells.flag(value);
    } else if constexpr (F::kType == CellType::ratio) {
      cells.ratio(value);
    } else if constexpr (F::kSpec.required || F::kType == CellType::count) {
      cells.number(value);
    } else {
      cells.number_unless(value, F::empty());
    }
  });
}

template <typename Record>
[[gnu::flatten]] NameId highest_name(const Record& record) {
  NameId highest = kNoName;
  for_each_field<Record>([&]<typename F>(F) {
    if constexpr (F::kType == CellType::name) highest = std::max(highest, F::of(record));
  });
  return highest;
}

// The most that put_cells() writes for this record.
template <typename Record>
std::size_t longest_line(const Record& record, std::size_t longest_name_cell) {
  constexpr std::size_t kLongestEscape = 4;
  std::size_t bytes = kFieldCount<Record> * kLongestNumberCell;
  for_each_field<Record>([&]<typename F>(F) {
    if constexpr (F::kType == CellType::name) bytes += longest_name_cell;
    if constexpr (F::kType == CellType::text) bytes += kLongestEscape * F::of(record).size();
  });
  return bytes;
}

std::string csv_header_line(std::span<const FieldSpec> fields, const RecordingInfo& info,
                            std::span<const Column> columns = {}) {
  std::string line;
  for (const FieldSpec& field : fields) {
    if (is_present(field, info)) line.append(field.name).push_back(',');
  }
  for (const Column& column : columns) line.append(name_to_field(column.name)).push_back(',');
  line.back() = '\n';
  return line;
}

std::size_t whole_csv_rows(std::string_view written) {
  std::size_t whole = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < written.size(); ++at) {
    if (written[at] == '"') quoted = !quoted;
    if (written[at] == '\n' && !quoted) whole = at + 1;
  }
  return whole;
}

}  // namespace

CsvWriter::~CsvWriter() {
  try {
    if (!file_.is_draft()) flush();
  } catch (const Error&) {
    // Only an unfinished recording has rows left here, and its first error is the one to tell.
  }
}

void CsvWriter::begin(const RecordingInfo& info, const NameTable& names) {
  names_ = &names;
  to_terminal_ = file_.is_terminal();
  description_ = unfinished_description(info);
  prepare_new_names();
  if (file_.can_have_side_files() && !file_.is_draft()) {
    draft_sidecar(file_.path())->commit();
    remove_stale_tables();
  }
  file_.start();
  const std::string header = csv_header_line(kFieldSpecs<Row>, info, info.columns);
  checksum_.add(header);
  file_.append(header, whole_csv_rows);
}

void CsvWriter::prepare_new_names() {
  while (name_cells_.size() < names_->size()) {
    const std::string cell = name_to_field((*names_)[static_cast<NameId>(name_cells_.size())]);
    name_cells_.push_back(to_terminal_ ? printable(cell) : cell);
    longest_name_cell_ = std::max(longest_name_cell_, name_cells_.back().size());
  }
  buffer_.resize(kCsvBlockBytes + longest_line(Row{}, longest_name_cell_) +
                 description_.info.columns.size() * kLongestNumberCell);
}

void CsvWriter::write(const Row& row) {
  if (highest_name(row) >= name_cells_.size()) prepare_new_names();

  CellWriter cells(buffer_.data() + used_);
  put_cells(cells, row, description_.info, name_cells_.data());
  for (const std::int64_t value : row.values) cells.number_unless(value, kUnknown);

  used_ = cells.end_row() - buffer_.data();
  ++rows_;
  if (used_ >= kCsvBlockBytes) flush();
}

void CsvWriter::add(const SideEntry& entry) {
  if (!file_.can_have_side_files() || failed_) return;
  SideTable& table = tables_[entry.index()];
  std::visit([&](const auto& fields) { add_to(table, fields); }, entry);
  if (may_hold_secret(entry)) table.file->make_private();
  if (table.pending.size() >= kCsvBlockBytes) flush();
}

template <typename Entry>
void CsvWriter::add_to(SideTable& table, const Entry& entry) {
  if (!table.file) {
    table.file = std::make_unique<OutputFile>(
        file_.path() + side_table_suffix(Schema<Entry>::kTable), file_,
        std::is_same_v<Entry, TaskEntry> ? Secrets::possible : Secrets::none);
    table.file->append(csv_header_line(kFieldSpecs<Entry>, description_.info));
    description_.tables.push_back({std::string(Schema<Entry>::kTable)});
    if (!file_.is_draft()) {
      table.file->commit();
      draft_sidecar(file_.path())->commit();
    }
  }
  if (highest_name(entry) >= name_cells_.size()) prepare_new_names();
  const std::size_t used = table.pending.size();
  table.pending.resize(used + longest_line(entry, longest_name_cell_));
  CellWriter cells(table.pending.data() + used);
  put_cells(cells, entry, description_.info, name_cells_.data());
  table.pending.resize(cells.end_row() - table.pending.data());
  ++table.entries;
}

void CsvWriter::advance(std::int64_t /*now_ns*/) { flush(); }

void CsvWriter::finish(const RecordingInfo& info) {
  flush();
  if (failed_ || file_.failed()) return;
  if (!file_.can_have_side_files()) return file_.commit();

  const Description unfinished =
      std::exchange(description_, {info, rows_, file_.bytes_written(), checksum_.text()});
  description_.info.start_ns = unfinished.info.start_ns;  // it ties the side files to the rows
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    if (!tables_[index].file) continue;
    description_.tables.push_back({std::string(kSideTableNames[index]), tables_[index].entries,
                                   tables_[index].file->bytes_written()});
    tables_[index].file->make_public();
  }
  // Everything that can fill the disk comes before the first rename.
  const auto sidecar = draft_sidecar(file_.path());
  try {
    file_.commit();
  } catch (const Error&) {
    description_ = unfinished;
    rescue_side_files();
    throw;
  }
  for (SideTable& table : tables_) {
    if (table.file) table.file->commit();
  }
  remove_stale_tables();
  sidecar->commit();
}

void CsvWriter::flush() {
  const std::size_t used = std::exchange(used_, 0);
  if (failed_) return;
  // Entries go first, so that a reader of the growing file finds them for the rows that it sees.
  // If that fails the rows are still written, and the failure of their own file is the one to tell.
  std::optional<Error> failure;
  const auto append = [&](OutputFile& file, std::string_view block) {
    try {
      file.append(block, whole_csv_rows);
    } catch (const Error& error) {
      failure = error;
    }
  };
  for (SideTable& table : tables_) {
    if (table.file) append(*table.file, table.pending);
    table.pending.clear();
  }
  if (file_.can_have_side_files()) checksum_.add({buffer_.data(), used});
  append(file_, {buffer_.data(), used});
  if (!failure) return;
  failed_ = true;
  rescue_side_files();
  throw Error(*failure);
}

// Makes a rescued copy of the rows a recording of its own, as far as that is possible.
void CsvWriter::rescue_side_files() {
  const std::string& rescued = file_.rescue_path();
  if (rescued.empty()) return;
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    const OutputFile* table = tables_[index].file.get();
    if (table == nullptr) continue;
    const bool copied = table->copy_to(rescued + side_table_suffix(kSideTableNames[index]));
    if (copied && !table->rescue_path().empty()) ::unlink(table->rescue_path().c_str());
  }
  try {
    draft_sidecar(rescued)->commit();
  } catch (const Error&) {
    // The rows open without it, and the error that led here is the one to tell.
  }
}

void CsvWriter::remove_stale_tables() const {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    if (tables_[index].file) continue;
    ::unlink((file_.path() + side_table_suffix(kSideTableNames[index])).c_str());
  }
}

std::unique_ptr<OutputFile> CsvWriter::draft_sidecar(const std::string& path) const {
  auto sidecar =
      std::make_unique<OutputFile>(path + std::string(kSidecarSuffix), file_, Secrets::none);
  sidecar->append(format_description(description_));
  return sidecar;
}

}  // namespace shim
