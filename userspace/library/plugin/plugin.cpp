#include <cstdio>

#include "library/harvest/plugin_abi.hpp"
#include "record/publisher/publisher.hpp"

void shim_plugin_open(const char* source, bool with_syscalls,
                      shim::PluginPublisher* publisher) noexcept {
  using namespace shim;
  try {
    const PublisherRequest request{.signals = {.syscall = with_syscalls, .irq = false}};
    auto opened = open_publisher(parse_source(source), request);
    const auto address = [&](int cpu) {
      return reinterpret_cast<std::uintptr_t>(&opened->words(cpu));
    };
    publisher->cpu_count = opened->cpu_count();
    publisher->words = &opened->words(0);
    publisher->stride = opened->cpu_count() > 1 ? address(1) - address(0) : 0;
    publisher->source = name_of(opened->source()).data();
    publisher->close = [](void* owner) { delete static_cast<Publisher*>(owner); };
    publisher->owner = opened.release();
  } catch (const std::exception& error) {
    std::snprintf(publisher->error.data(), publisher->error.size(), "%s", error.what());
  }
}
