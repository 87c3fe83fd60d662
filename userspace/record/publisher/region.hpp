// What all routes check and decide in the same way.
#pragma once

#include <shim_abi.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "record/publisher/publisher.hpp"

namespace shim {

// A copy of the header at `region`. Throws unless it is of our version and makes sense.
shim_header read_header(const std::byte* region);

// Throws unless we can read the rings that this publisher writes. The words do not depend on that.
void check_ring_version(const shim_header& header);

// The region's physical address, from the text of the module's shim_signal parameter.
std::uint64_t parse_region_address(std::string_view list);

// The SHIM_SIGNAL_* bits that the request needs.
std::uint32_t signal_mask(const PublisherRequest& request);

// The size of each ring, in whole blocks. Throws if the rings cannot fit in `room` bytes; `more`
// says how to get more room, if there is a way.
std::uint64_t choose_ring_bytes(const PublisherRequest& request, std::uint64_t room,
                                std::string_view more = {});

}  // namespace shim
