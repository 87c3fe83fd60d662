#pragma once

#include "tools/shimobserve/request.hpp"

namespace shim {

// Makes the recording, and gives the exit status.
int record(RecordRequest request);

}  // namespace shim
