#pragma once

#include "library/harvest/checkpoint.hpp"
#include "library/harvest/cpu_words.hpp"

namespace shim {

// `settings` with SHIM_GATE_SIBLING made a CPU. Throws if a gate with them could not work.
GateSettings settle(GateSettings settings, const CpuWords& words);

}  // namespace shim
