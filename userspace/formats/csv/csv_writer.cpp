#include "formats/csv/csv_writer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "base/error.hpp"
#include "formats/csv/csv_fields.hpp"
#include "formats/csv/csv_text.hpp"
#include "formats/description.hpp"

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
// digits at a time, since three timestamps a row make std::to_chars most of the cost.
class CellWriter {
 public:
  explicit CellWriter(char* at) : at_(at) {}

  void text(std::string_view cell) {
    std::memcpy(at_, cell.data(), cell.size());
    at_ += cell.size();
    *at_++ = ',';
  }

  template <typename Integer>
  void number(Integer value) {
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
  void number_unless(Integer value, std::type_identity_t<Integer> absent) {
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

  char* end_row() {
    at_[-1] = '\n';
    return at_;
  }

 private:
  static constexpr std::uint64_t kGroup = 100'000'000;

  static std::uint64_t eight_digits(std::uint64_t group) {
    return kFourDigits[group / 10'000] | std::uint64_t{kFourDigits[group % 10'000]} << 32;
  }

  void store(std::uint64_t characters, int count) {
    std::memcpy(at_, &characters, sizeof characters);
    at_ += count;
  }

  void leading_group(std::uint64_t group) {
    const std::uint64_t characters = eight_digits(group);
    const int zeros = std::countr_zero((characters & 0x0f0f0f0f0f0f0f0f) | 1ULL << 56) / 8;
    store(characters >> zeros * 8, 8 - zeros);
  }

  void digits(std::uint64_t value) {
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

std::string csv_header_line(const RecordingInfo& info) {
  const std::size_t fixed =
      info.mode == Mode::sample ? kCsvFieldNames.size() : index_of(CsvField::samples);
  std::string line;
  for (const auto name : std::span(kCsvFieldNames).first(fixed)) line.append(name).push_back(',');
  for (const Column& column : info.columns) line.append(name_to_field(column.name)).push_back(',');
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
    flush();
  } catch (const Error&) {
    // Only an unfinished recording has rows left here, and its first error is the one to tell.
  }
}

void CsvWriter::begin(const RecordingInfo& info, const NameTable& names) {
  names_ = &names;
  origin_ns_ = info.start_ns;
  sampled_ = info.mode == Mode::sample;
  longest_numbers_ = (kCsvFieldNames.size() + info.columns.size()) * kLongestNumberCell;
  prepare_new_names();
  file_.write_beside(kSidecarSuffix, format_description(unfinished_description(info)));
  file_.start();
  file_.append(csv_header_line(info), whole_csv_rows);
}

void CsvWriter::prepare_new_names() {
  while (fields_.size() < names_->size()) {
    fields_.push_back(name_to_field((*names_)[static_cast<NameId>(fields_.size())]));
    longest_field_ = std::max(longest_field_, fields_.back().size());
  }
  buffer_.resize(kCsvBlockBytes + longest_numbers_ + 3 * longest_field_);
}

void CsvWriter::write(const Row& row) {
  if (std::max({row.comm, row.detail, row.tag_name}) >= fields_.size()) prepare_new_names();

  CellWriter cells(buffer_.data() + used_);
  cells.number(row.start_ns);
  cells.number(row.duration_ns);
  cells.number(row.start_ns - origin_ns_);
  cells.number(row.cpu);
  cells.number_unless(row.pid, kNoId);
  cells.number_unless(row.tid, kNoId);
  cells.text(fields_[row.comm]);
  cells.text(name_of(row.state));
  cells.text(fields_[row.detail]);
  cells.text(row.resumed ? "1" : "0");
  cells.number_unless(row.call_start_ns, kUnknown);
  cells.number_unless(row.charged_tid, kNoId);
  cells.number_unless(row.tag, 0);
  cells.text(fields_[row.tag_name]);
  cells.number_unless(row.lost_events, kUnknown);
  cells.text(name_of(row.quality));
  cells.text(name_of(row.end_reason));
  cells.number_unless(row.runq_ns, kUnknown);
  cells.number_unless(row.waker_tid, kNoId);
  cells.number_unless(row.waker_cpu, kNoId);
  if (sampled_) {
    cells.number(row.samples);
    cells.ratio(row.cpc);
  }
  for (const std::int64_t value : row.values) cells.number_unless(value, kUnknown);

  used_ = cells.end_row() - buffer_.data();
  ++rows_;
  if (used_ >= kCsvBlockBytes) flush();
}

void CsvWriter::advance(std::int64_t /*now_ns*/) { flush(); }

void CsvWriter::finish(const RecordingInfo& info) {
  flush();
  if (file_.failed()) return;
  Description description{info, rows_, file_.bytes_written()};
  description.info.start_ns = origin_ns_;  // readers match the sidecar to the rows by it
  file_.write_beside(kSidecarSuffix, format_description(description));
}

void CsvWriter::flush() { file_.append({buffer_.data(), std::exchange(used_, 0)}, whole_csv_rows); }

}  // namespace shim
