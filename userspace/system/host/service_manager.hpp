#pragma once

namespace shim {

// Tells systemd that this service has started, if it ran this process and waits to be told.
void announce_readiness() noexcept;

}  // namespace shim
