#include "model/recording_info.hpp"

namespace shim {

std::vector<std::string> signal_names(const Signals& signals) {
  std::vector<std::string> names{"sched"};
  if (signals.syscall) names.emplace_back("syscall");
  if (signals.irq) names.emplace_back("irq");
  if (signals.fault) names.emplace_back("fault");
  if (signals.wakeup) names.emplace_back("wakeup");
  if (signals.delay) names.emplace_back("delay");
  return names;
}

}  // namespace shim
