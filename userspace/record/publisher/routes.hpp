// The ways to a region. Others use open_publisher().
#pragma once

#include <memory>

#include "record/publisher/publisher.hpp"

namespace shim {

bool module_is_loaded();
// `route` is Source::devmem or Source::device.
std::unique_ptr<Publisher> open_module(Source route, const PublisherRequest& request);
std::unique_ptr<Publisher> open_bpf(const PublisherRequest& request);

Error no_memory_for_rings(std::string_view action);

}  // namespace shim
