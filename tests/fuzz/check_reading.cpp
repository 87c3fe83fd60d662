#include "check_reading.hpp"

#include <sys/mman.h>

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
    for (const NameId name : {row.comm, row.detail, row.tag_name}) {
      require(name < names_->size(), "names exist");
      words.append((*names_)[name]).push_back('|');
    }
    words.append(name_of(row.state)).append(name_of(row.quality)).append(name_of(row.end_reason));
    numbers.insert(numbers.end(),
                   {row.start_ns, row.duration_ns, row.cpu, row.pid, row.tid, row.resumed,
                    row.call_start_ns, row.runq_ns, row.waker_tid, row.waker_cpu, row.charged_tid,
                    static_cast<std::int64_t>(row.tag), row.lost_events, row.samples, row.cpc});
    numbers.insert(numbers.end(), row.values.begin(), row.values.end());
  }

  void finish(const RecordingInfo& info) override {
    require(info.columns.size() == columns_, "the columns stay the same");
  }

  std::string words;
  std::vector<std::int64_t> numbers;

 private:
  std::size_t columns_ = 0;
  const NameTable* names_ = nullptr;
  std::map<int, std::int64_t> cpu_end_ns_;
};

}  // namespace

void check_reading(std::string_view bytes) {
  const MemoryFile input;
  require(write_all(input.fd.get(), bytes), "the input is stored");
  std::optional<Reader> reader;
  CheckingSink first;
  try {
    const ReadReport report = reader.emplace(input.path).read(first);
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
  Reader(copy.path).read(second);
  require(first.words == second.words && first.numbers == second.numbers, "converting is lossless");
}

}  // namespace shim
