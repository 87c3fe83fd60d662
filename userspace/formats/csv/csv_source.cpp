#include "formats/csv/csv_source.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/files.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "formats/csv/csv_cells.hpp"
#include "formats/description.hpp"

namespace shim {
namespace {

constexpr off_t kMaxSidecarBytes = 4 << 20;
constexpr std::int64_t kLongestCellDigits = 20;
// An open quote with more than this after it, over several lines, has swallowed rows.
constexpr std::size_t kLongestCutName = 64;
// Spreadsheets show, and so save, smaller numbers in full.
constexpr std::int64_t kSmallestRoundedNs = 100'000'000'000;

// How far off a time may be. A spreadsheet also writes lost digits out as zeros.
std::int64_t rounding_allowance(CellTime time) {
  std::int64_t step_ns = 1;
  while (time.ns >= kSmallestRoundedNs && time.ns / step_ns % 10 == 0) step_ns *= 10;
  return std::max(step_ns, time.step_ns);
}

class CsvSource final : public RowSource {
 public:
  CsvSource(const InputFile& file, const std::string& sidecar_path, NameTable& names,
            bool repair_times)
      : file_(file),
        lines_(file),
        header_(read_csv_header(file, lines_)),
        cells_(lines_, header_, names),
        repair_times_(repair_times) {
    for (const auto field : {CsvField::duration_ns, CsvField::cpu, CsvField::state,
                             CsvField::resumed, CsvField::quality}) {
      if (header_.has(field)) fewest_cells_ = std::max(fewest_cells_, header_.cell_of(field) + 1);
    }
    load_sidecar(sidecar_path);
    pending_ = find_row();
    find_origin();
    describe();
  }

  [[nodiscard]] const RecordingInfo& info() const override { return info_; }
  [[nodiscard]] std::int64_t place() const override { return lines_.line(); }

  const Row* next() override {
    if (!std::exchange(pending_, false) && !find_row()) return nullptr;
    try {
      cells_.read(row_, values_);
      read_times();
    } catch (const Error&) {
      if (!lines_.unterminated()) throw;
      cut_line_ = lines_.line();
      return nullptr;
    }
    if (lines_.unterminated()) unterminated_line_ = lines_.line();
    ++rows_;
    earliest_ns_ = std::min(earliest_ns_, row_.start_ns);
    states_seen_ |= 1U << static_cast<unsigned>(row_.state);
    sampled_ = sampled_ || row_.quality == Quality::sampled;
    return &row_;
  }

  bool conclude(ReadReport& report) override {
    report.info = info_;
    report.cut = cut_line_ != 0;
    if (!sidecar_) infer_from_rows(report);
    list_assumptions(report.assumptions);
    if (report.cut) {
      report.missing.push_back(
          fmt::format("line {}, the last, is cut short and leaves a gap at the end", cut_line_));
    }
    if (!sidecar_ || sidecar_->rows == kUnknown) {
      // A recording's earliest row has offset 0.
      return report.cut || (rows_ > 0 && earliest_ns_ > info_.start_ns);
    }
    if (sidecar_->rows == rows_) return false;
    if (sidecar_->rows < rows_) {
      report.assumptions.push_back(fmt::format("the file has {} rows, but {} were recorded",
                                               format_count(rows_), format_count(sidecar_->rows)));
      return false;
    }
    report.missing.push_back(fmt::format("{} of {} rows are missing",
                                         format_count(sidecar_->rows - rows_),
                                         format_count(sidecar_->rows)));
    return true;
  }

 private:
  void load_sidecar(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) {
      why_no_sidecar_ = path.empty() ? "no sidecar" : "no sidecar " + printable(path);
      return;
    }
    if (S_ISREG(status.st_mode) && status.st_size <= kMaxSidecarBytes) {
      sidecar_ = parse_description(read_file(path).value_or(""));
    }
    why_no_sidecar_ = fmt::format("the sidecar {} {}, and is ignored", printable(path),
                                  sidecar_ ? "belongs to another recording" : "cannot be read");
  }

  // From the first row. It also tells whether the sidecar is this recording's.
  void find_origin() {
    const CellTime start = pending_ ? cells_.time(CsvField::start_ns) : CellTime{};
    const CellTime offset = pending_ ? cells_.time(CsvField::offset_ns) : CellTime{};
    if (start.ns != kUnknown) {
      info_.start_ns = offset.ns == kUnknown ? start.ns : start.ns - offset.ns;
      origin_allowance_ns_ = rounding_allowance(start);
    }
    if (!sidecar_) return;
    const RecordingInfo& described = sidecar_->info;
    const bool same_origin = std::abs(info_.start_ns - described.start_ns) < origin_allowance_ns_;
    const bool within = start.ns >= described.start_ns &&
                        (described.end_ns == kUnknown || start.ns <= described.end_ns);
    if (start.ns == kUnknown || (offset.ns == kUnknown ? within : same_origin)) {
      info_ = described;
      origin_allowance_ns_ = 1;
    } else {
      sidecar_.reset();
    }
  }

  void describe() {
    if (sidecar_) {
      match_columns(header_, sidecar_->info.columns);
    } else {
      guess_columns(header_);
      info_.start_ns = std::clamp<std::int64_t>(info_.start_ns, 0, kMaxTimeNs - 1);
      info_.mode = header_.has(CsvField::samples) ? Mode::sample : Mode::trace;
    }
    info_.columns = header_.columns;
    values_.resize(header_.columns.size());
  }

  // Moves to the next line that is a whole row.
  bool find_row() {
    while (lines_.next_row()) {
      const std::size_t cell = header_.cell_of(CsvField::duration_ns);
      const bool usual = lines_.size() == header_.names.size() && !lines_.unterminated() &&
                         !lines_.inside_quotes() && !lines_[cell].empty() &&
                         lines_[cell].front() >= '0' && lines_[cell].front() <= '9';
      if (usual) return true;
      if (blank_from(0) || (cell < lines_.size() && trim(lines_[cell]) == header_.names[cell])) {
        continue;
      }
      if (is_cut()) {
        cut_line_ = lines_.line();
        return false;
      }
      check_cell_count();
      return true;
    }
    return false;
  }

  [[nodiscard]] bool blank_from(std::size_t cell) const {
    while (cell < lines_.size() && trim(lines_[cell]).empty()) ++cell;
    return cell >= lines_.size();
  }

  // An editor may drop the last line end too, so a row with all its cells needs more evidence.
  [[nodiscard]] bool is_cut() const {
    if (lines_.inside_quotes() && lines_.spans_lines() &&
        lines_[lines_.size() - 1].size() > kLongestCutName) {
      throw lines_.error("a quote is never closed", "close it, or use the file as it was recorded");
    }
    if (lines_.inside_quotes()) return true;
    const bool lacks_cells = lines_.size() < header_.names.size() && short_line_ == 0;
    if (!lines_.unterminated()) return lacks_cells && lines_.at_end();
    if (lacks_cells) return true;
    if (!sidecar_) return false;
    if (sidecar_->bytes == kUnknown) return !sidecar_->info.complete;
    if (rows_ + 1 < sidecar_->rows) return true;
    const std::int64_t lacking = sidecar_->bytes - static_cast<std::int64_t>(file_.size());
    return lacking > 1 && lacking <= kLongestCellDigits + 1;
  }

  // Some spreadsheets leave out a row's last cells if they are empty, and some add more.
  void check_cell_count() {
    if (lines_.size() < fewest_cells_ || !blank_from(header_.names.size())) {
      throw lines_.error(fmt::format("the line has {} cells and the header has {}", lines_.size(),
                                     header_.names.size()),
                         "delete the line if it is not a row, or use the file as it was recorded");
    }
    if (lines_.size() < header_.names.size() && short_line_ == 0) short_line_ = lines_.line();
  }

  void read_times() {
    row_.start_ns = read_start();
    if (row_.start_ns < 0 || row_.start_ns >= kMaxTimeNs) {
      throw cells_.error(header_.cell_of(CsvField::offset_ns), "out of range",
                         "use the file as it was recorded");
    }
    const CellTime call = cells_.time(CsvField::call_start_ns);
    row_.call_start_ns = call.ns;
    if (call.ns == kUnknown) return;
    if (repair_times_ || !header_.has(CsvField::start_ns)) {
      request_repair(CsvField::call_start_ns, "on a clock that the file no longer has");
      row_.call_start_ns = row_.resumed ? kRoundedCallStart : row_.start_ns;
    } else if (call.step_ns > 1) {
      request_repair(CsvField::call_start_ns, "which a spreadsheet or script has rounded");
    } else if (call.ns > row_.start_ns) {
      throw cells_.error(header_.cell_of(CsvField::call_start_ns), "later than the row's start",
                         "use the file as it was recorded");
    }
  }

  std::int64_t read_start() {
    const CellTime start = cells_.time(CsvField::start_ns);
    const CellTime offset = cells_.time(CsvField::offset_ns);
    const bool has_offset = offset.ns != kUnknown && offset.step_ns == 1;
    const std::int64_t from_offset = has_offset ? info_.start_ns + offset.ns : kUnknown;
    if (start.ns == kUnknown) {
      if (header_.has(CsvField::start_ns)) throw cells_.lacking(CsvField::start_ns);
      if (offset.ns == kUnknown) throw cells_.lacking(CsvField::offset_ns);
      if (!has_offset) throw cells_.rounded(header_.cell_of(CsvField::offset_ns));
      return from_offset;
    }
    if (start.ns == from_offset && start.step_ns == 1) return start.ns;
    if (has_offset && std::abs(start.ns - from_offset) <
                          std::max(rounding_allowance(start), origin_allowance_ns_)) {
      request_repair(CsvField::start_ns,
                     "and a spreadsheet or script has rounded the timestamps in that column");
      moved_starts_ = true;
      return from_offset;
    }
    if (start.step_ns > 1 || moved_starts_) {
      throw cells_.rounded(header_.cell_of(CsvField::start_ns));
    }
    return start.ns;
  }

  void request_repair(CsvField field, std::string_view cause) const {
    if (repair_times_) return;
    throw RoundedTimes{
        cells_.error(header_.cell_of(field), cause, "times are rebuilt from the other columns")
            .what()};
  }

  void infer_from_rows(ReadReport& report) const {
    const auto seen = [&](State state) {
      return (states_seen_ >> static_cast<unsigned>(state) & 1) != 0;
    };
    RecordingInfo& info = report.info;
    info.signals = {.syscall = seen(State::user) || seen(State::syscall) || !seen(State::running),
                    .irq = seen(State::irq) || seen(State::softirq),
                    .fault = seen(State::fault)};
    if (sampled_) info.mode = Mode::sample;
    info.complete = true;
    report.assumptions.push_back(fmt::format(
        "{}: assumed from the rows {} mode, the signals {}, and that the recording ended in order",
        why_no_sidecar_, info.mode == Mode::sample ? "sample" : "trace",
        join(signal_names(info.signals), ",")));
  }

  void list_assumptions(std::vector<std::string>& lines) const {
    const auto columns = column_assumptions(header_, sidecar_ ? &sidecar_->info.columns : nullptr);
    lines.insert(lines.end(), columns.begin(), columns.end());
    if (!sidecar_ && (moved_starts_ || !header_.has(CsvField::start_ns))) {
      lines.emplace_back("durations and offsets are exact, but the clock at the start is not");
    }
    if (short_line_ != 0) {
      lines.push_back(fmt::format(
          "rows with fewer cells than the header, first on line {}, are taken to end in empty ones",
          short_line_));
    }
    if (unterminated_line_ != 0) {
      lines.push_back(fmt::format("line {} has no line end; assumed that its last cell is not cut",
                                  unterminated_line_));
    }
    if (cells_.assumed_windows_1252()) {
      lines.emplace_back("names that are not UTF-8 are read as Windows-1252");
    }
  }

  const InputFile& file_;
  CsvLines lines_;
  CsvHeader header_;
  CsvCells cells_;
  bool repair_times_;
  std::size_t fewest_cells_ = 0;

  std::optional<Description> sidecar_;
  std::string why_no_sidecar_;
  RecordingInfo info_;
  std::int64_t origin_allowance_ns_ = 1;

  bool pending_ = false;  // the current line is a row that next() has yet to give
  Row row_;
  std::vector<std::int64_t> values_;

  std::int64_t rows_ = 0;
  std::int64_t earliest_ns_ = kMaxTimeNs;
  unsigned states_seen_ = 0;
  bool sampled_ = false;
  bool moved_starts_ = false;
  std::int64_t cut_line_ = 0;
  std::int64_t short_line_ = 0;
  std::int64_t unterminated_line_ = 0;
};

}  // namespace

std::unique_ptr<RowSource> open_csv_source(const InputFile& file, const std::string& sidecar_path,
                                           NameTable& names, bool repair_times) {
  return std::make_unique<CsvSource>(file, sidecar_path, names, repair_times);
}

}  // namespace shim
