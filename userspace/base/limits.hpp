// The limits on this process's descriptors and memory, and what to say when one is reached.
#pragma once

#include <cstddef>
#include <string>

namespace shim {

// For a tool's main(); a library leaves its host's limits alone.
void lift_descriptor_limit() noexcept;
// For a child before its exec: back to the limit that this program was started with.
void restore_descriptor_limit() noexcept;

// Throws unless `count` more descriptors can be opened. For use before code that would hide EMFILE.
void require_descriptors(std::size_t count);

// Whether a few megabytes cannot be mapped. Libraries report that as all kinds of error.
bool is_short_of_memory() noexcept;

std::string descriptor_remedy();
std::string memory_remedy();

}  // namespace shim
