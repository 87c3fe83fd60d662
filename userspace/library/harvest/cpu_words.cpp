#include "library/harvest/cpu_words.hpp"

#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <stdexcept>
#include <string>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "record/publisher/words.hpp"

namespace shim {
namespace {

// The folder of the library that holds this code, as it was resolved at loading.
std::string own_folder() {
  Dl_info symbol{};
  void* handle = nullptr;
  std::array<char, PATH_MAX> folder{};
  if (::dladdr1(reinterpret_cast<void*>(&own_folder), &symbol, &handle, RTLD_DL_LINKMAP) == 0 ||
      ::dlinfo(handle, RTLD_DI_ORIGIN, folder.data()) != 0) {
    throw Error("cannot tell where libshimobserve.so is", "load it from a file");
  }
  return folder.data();
}

decltype(&shim_plugin_open) load_plugin() {
  const std::string path = own_folder() + "/" SHIM_PLUGIN_FILE;
  void* plugin = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = plugin != nullptr ? ::dlsym(plugin, "shim_plugin_open") : nullptr;
  if (entry == nullptr) {
    throw Error(::dlerror(),
                "keep " SHIM_PLUGIN_FILE " beside libshimobserve.so, and install libbpf");
  }
  return reinterpret_cast<decltype(&shim_plugin_open)>(entry);
}

}  // namespace

CpuWords::CpuWords(const char* source, bool with_syscalls) : with_syscalls_(with_syscalls) {
  static const auto open = load_plugin();
  open(source != nullptr ? source : "auto", with_syscalls, &publisher_);
  if (publisher_.owner == nullptr) throw std::runtime_error(publisher_.error.data());
}

shim_cpu_activity CpuWords::activity(int cpu) const noexcept {
  const shim_cpu& words = of(cpu);

  // The bound is for a CPU that was stopped in mid-update: its task word is still whole.
  __u64 task = 0;
  __u64 state = 0;
  for (int attempt = 0; attempt < 64; ++attempt, cpu_relax()) {
    const __u32 sequence = __atomic_load_n(&words.sequence, __ATOMIC_ACQUIRE);
    task = __atomic_load_n(&words.task, __ATOMIC_ACQUIRE);
    state = __atomic_load_n(&words.state, __ATOMIC_ACQUIRE);
    if (sequence % 2 == 0 && sequence == load_word(words.sequence)) break;
    state = SHIM_UNSURE;
  }
  const bool is_in_call = (state & SHIM_IN_CALL) != 0;
  const bool has_no_calls = task == 0 || (state & SHIM_KERNEL) != 0;
  const bool is_known = with_syscalls_ && (is_in_call || (state & SHIM_UNSURE) == 0);
  std::int32_t syscall = is_in_call ? static_cast<std::int32_t>(state) : SHIM_SYSCALL_NONE;
  if (!is_known && !has_no_calls) syscall = SHIM_SYSCALL_UNKNOWN;
  return {.pid = static_cast<std::int32_t>(task >> 32),
          .tid = static_cast<std::int32_t>(task),
          .syscall = syscall,
          .is_idle = task == 0,
          .is_kernel_thread = task != 0 && (state & SHIM_KERNEL) != 0,
          .is_compat = is_known && (state & SHIM_COMPAT) != 0};
}

}  // namespace shim
