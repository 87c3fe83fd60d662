#pragma once

namespace shim {

// Work that a spin loop does between its own readings.
class SpinHook {
 public:
  virtual ~SpinHook() = default;

  // Free of allocation, locks and syscalls.
  virtual void poll() noexcept = 0;
};

}  // namespace shim
