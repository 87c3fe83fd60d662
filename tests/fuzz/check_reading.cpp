#include "check_reading.hpp"

#include <sys/mman.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "base/unique_fd.hpp"
#include "formats/reader.hpp"
#include "formats/shim/shim_writer.hpp"
#include "model/schema.hpp"

namespace shim {
namespace {

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

struct MemoryFile {
  UniqueFd fd{::memfd_create("fuzz", MFD_CLOEXEC)};
  std::string path = "/proc/self/fd/" + std::to_string(fd.get());
};

class CheckingSink final : public RowSink {
 public:
  void begin(const RecordingInfo& info, const NameTable& names) override {
    columns_ = info.columns.size();
    names_ = &names;
  }

  void write(const Row& row) override {
    require(row.values.size() == columns_, "a value for each column");
    require(row.start_ns >= cpu_end_ns_[row.cpu] && row.duration_ns >= 0, "rows do not overlap");
    cpu_end_ns_[row.cpu] = row.end_ns();
    keep(row, tables.back());
    for (const std::int64_t value : row.values) tables.back() += std::to_string(value) + '|';
  }

  void add(const SideEntry& entry) override {
    require(time_of(entry) >= 0, "an entry has a time");
    std::visit([&](const auto& fields) { keep(fields, tables[entry.index()]); }, entry);
  }

  void finish(const RecordingInfo& info) override {
    require(info.columns.size() == columns_, "the columns stay the same");
  }

  std::array<std::string, kSideTableCount + 1> tables;  // the rows come last

 private:
  template <typename Record>
  void keep(const Record& record, std::string& table) const {
    for_each_field<Record>([&]<typename F>(F) {
      const auto& value = F::of(record);
      if constexpr (F::kType == CellType::name) {
        require(value < names_->size(), "names exist");
        table += (*names_)[value];
      } else if constexpr (F::kType == CellType::word) {
        require(static_cast<std::size_t>(value) < words_of(value).size(), "words exist");
        table += name_of(value);
      } else if constexpr (F::kType == CellType::text) {
        table += value;
      } else {
        table += std::to_string(value);
      }
      table += '|';
    });
  }

  std::size_t columns_ = 0;
  const NameTable* names_ = nullptr;
  std::map<int, std::int64_t> cpu_end_ns_;
};

}  // namespace

void check_reading(std::string_view bytes) {
  const MemoryFile input;
  require(write_all(input.fd.get(), bytes), "the input is stored");
  check_reading_of_file(input.path);
}

void check_reading_of_file(const std::string& path) {
  std::optional<Reader> reader;
  CheckingSink first;
  ReadReport report;
  try {
    report = reader.emplace(path).read(first);
    for (const auto& lines : {report.assumptions, report.missing}) {
      for (const std::string& line : lines) require(printable(line) == line, "notes are printable");
    }
  } catch (const Error& error) {
    require(printable(error.what()) == error.what(), "an error is one printable line");
    return;
  }

  const MemoryFile copy;
  ShimWriter writer(copy.path);
  reader->read(writer);
  CheckingSink second;
  const ReadReport again = Reader(copy.path).read(second);
  require(first.tables == second.tables, "converting is lossless");
  require(again.truncated == report.truncated && (again.gap_count > 0) == (report.gap_count > 0),
          "a copy lacks what its source lacked");
}

}  // namespace shim
