#include "formats/sorted_source.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <queue>
#include <type_traits>

#include "formats/input_file.hpp"

namespace shim {
namespace {

// A row as it waits; its values follow it.
struct SortRecord {
  Row row;
  std::int64_t place;
};
static_assert(std::is_trivially_copyable_v<SortRecord>);

// The last element says where the record is: its number in a batch, or its run.
using SortKey = std::array<std::int64_t, 4>;

SortKey sort_key(const Row& row, std::size_t where) {
  return {row.end_ns(), row.cpu, row.start_ns, static_cast<std::int64_t>(where)};
}

// A merge sort: sorted batches become runs, in memory if there is only one.
class SortedSource final : public RowSource {
 public:
  SortedSource(std::unique_ptr<RowSource> source, std::size_t memory_bytes)
      : source_(std::move(source)),
        values_(source_->info().columns.size()),
        record_bytes_(sizeof(SortRecord) + values_.size() * sizeof(std::int64_t)) {
    // A batch and its sorted copy are in memory together.
    const std::size_t batch_records = std::max<std::size_t>(memory_bytes / 2 / record_bytes_, 1);
    for (bool more = true; more;) {
      std::string batch = sorted_batch(batch_records);
      more = batch.size() == batch_records * record_bytes_;
      if (more || spill_) {
        spill(batch);
      } else {
        runs_.push_back({.window = std::move(batch)});
      }
    }
    window_bytes_ = std::max<std::size_t>(batch_records / runs_.size(), 1) * record_bytes_;
    for (std::size_t run = 0; run < runs_.size(); ++run) offer_front(run);
  }

  [[nodiscard]] const RecordingInfo& info() const override { return source_->info(); }
  [[nodiscard]] std::int64_t place() const override { return current_.place; }
  bool conclude(ReadReport& report) override { return source_->conclude(report); }

  const Row* next() override {
    if (fronts_.empty()) return nullptr;
    const auto index = static_cast<std::size_t>(fronts_.top().back());
    fronts_.pop();
    Run& run = runs_[index];
    const char* record = run.window.data() + run.taken;
    std::memcpy(&current_, record, sizeof current_);
    std::copy(record + sizeof current_, record + record_bytes_,
              reinterpret_cast<char*>(values_.data()));
    current_.row.values = values_;
    run.taken += record_bytes_;
    offer_front(index);
    return &current_.row;
  }

 private:
  struct Run {
    std::uint64_t next_offset = 0;  // of what is still in the temporary file
    std::uint64_t end_offset = 0;
    std::string window;
    std::size_t taken = 0;
  };

  std::string sorted_batch(std::size_t records) {
    std::string batch;
    std::vector<SortKey> keys;
    for (const Row* row = nullptr; keys.size() < records && (row = source_->next()) != nullptr;) {
      const SortRecord record{*row, source_->place()};
      batch.append(reinterpret_cast<const char*>(&record), sizeof record);
      batch.append(reinterpret_cast<const char*>(row->values.data()), row->values.size_bytes());
      keys.push_back(sort_key(*row, keys.size()));
    }
    std::sort(keys.begin(), keys.end());
    std::string sorted;
    sorted.reserve(batch.size());
    for (const SortKey& key : keys) sorted.append(batch, key.back() * record_bytes_, record_bytes_);
    return sorted;
  }

  void spill(std::string_view batch) {
    if (!spill_) spill_ = std::make_unique<InputFile>(InputFile::temporary("a temporary file"));
    runs_.push_back({.next_offset = spill_->size(), .end_offset = spill_->size() + batch.size()});
    spill_->append(batch);
  }

  void offer_front(std::size_t index) {
    Run& run = runs_[index];
    if (run.taken == run.window.size()) {
      if (run.next_offset == run.end_offset) return;
      run.window =
          spill_->read_at(run.next_offset,
                          std::min<std::uint64_t>(window_bytes_, run.end_offset - run.next_offset));
      run.next_offset += run.window.size();
      run.taken = 0;
    }
    SortRecord front{};
    std::memcpy(&front, run.window.data() + run.taken, sizeof front);
    fronts_.push(sort_key(front.row, index));
  }

  std::unique_ptr<RowSource> source_;
  std::vector<std::int64_t> values_;
  std::size_t record_bytes_;
  std::size_t window_bytes_ = 0;
  std::unique_ptr<InputFile> spill_;
  std::vector<Run> runs_;
  std::priority_queue<SortKey, std::vector<SortKey>, std::greater<>> fronts_;
  SortRecord current_{};
};

}  // namespace

std::unique_ptr<RowSource> sort_rows(std::unique_ptr<RowSource> source, std::size_t memory_bytes) {
  return std::make_unique<SortedSource>(std::move(source), memory_bytes);
}

}  // namespace shim
