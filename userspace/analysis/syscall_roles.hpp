// The little that a syscall's name says about a thread's work.
#pragma once

#include <cstdint>
#include <vector>

#include "model/names.hpp"

namespace shim {

enum class SyscallRole : std::uint8_t {
  other,
  polls,     // asks for any new work, whether or not it then blocks
  receives,  // may be how the thread gets its work
  sends,     // may be a reply; if it blocks, there is no room
  sleeps,
  futex,
  obstacle,  // blocks only for a lock, a disk or a peer
};

class SyscallRoles {
 public:
  SyscallRole of(NameId name, const NameTable& names) {
    if (name >= roles_.size() || roles_[name] == kNotLookedUp) look_up(name, names);
    return roles_[name];
  }

 private:
  static constexpr auto kNotLookedUp = static_cast<SyscallRole>(0xff);

  void look_up(NameId name, const NameTable& names);

  std::vector<SyscallRole> roles_;
};

}  // namespace shim
