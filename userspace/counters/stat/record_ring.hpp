#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string_view>

#include "base/mapping.hpp"
#include "base/unique_fd.hpp"

namespace shim {

// A perf ring buffer. A dummy event owns it, so it outlasts the events that write to it.
class RecordRing {
 public:
  // Takes records from events on `cpu` that use CLOCK_MONOTONIC. False if it cannot be mapped.
  // With `wakes`, fd() becomes readable at every record.
  RecordRing(int cpu, bool wakes);

  explicit operator bool() const noexcept { return static_cast<bool>(pages_); }
  [[nodiscard]] int fd() const noexcept { return owner_.get(); }
  [[nodiscard]] bool receive_from(int event_fd) const noexcept;

  // Hands over each new record's type, and its bytes after the header. False if the ring was
  // full, since the kernel reports PERF_RECORD_LOST only with the next record that it writes.
  bool drain(const std::function<void(std::uint32_t, std::string_view)>& visit);

 private:
  UniqueFd owner_;
  Mapping pages_;
};

// The fixed-size part at the front of a record's bytes.
template <typename Fields>
Fields record_fields(std::string_view bytes) noexcept {
  Fields fields{};
  std::memcpy(&fields, bytes.data(), bytes.size() < sizeof fields ? bytes.size() : sizeof fields);
  return fields;
}

}  // namespace shim
