#include "record/flight/capture.hpp"

#include <algorithm>

#include "model/row_part.hpp"

namespace shim {

Capture::Capture(std::unique_ptr<RowSink> file, RecordingInfo info, const NameTable& names,
                 const History& history)
    : file_(std::move(file)),
      info_(std::move(info)),
      history_(history),
      next_row_(history.find(info_.start_ns)),
      open_cpus_(info_.cpus) {
  file_->begin(info_, names);
}

void Capture::copy_until(std::uint64_t end) {
  for (; next_row_ < end && !has_every_row(); ++next_row_) {
    const Row row = history_[next_row_];
    if (row.end_ns() >= info_.end_ns) std::erase(open_cpus_, row.cpu);
    const std::int64_t start_ns = std::max(row.start_ns, info_.start_ns);
    const std::int64_t end_ns = std::min(row.end_ns(), info_.end_ns);
    if (start_ns >= end_ns) continue;
    file_->write(row_part(row, start_ns, end_ns, values_, info_.columns));
  }
}

void Capture::finish(std::int64_t now_ns) {
  info_.complete = true;
  info_.end_ns = std::clamp(now_ns, info_.start_ns, info_.end_ns);
  file_->finish(info_);
}

}  // namespace shim
