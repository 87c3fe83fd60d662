#pragma once

#include "record/doctor/check.hpp"

namespace shim {

// Tries each route and the PMU on this machine, for a moment, and changes no setting. It needs no
// privilege: what it is refused is a finding.
Diagnosis diagnose();

}  // namespace shim
