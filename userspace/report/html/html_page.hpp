#pragma once

#include <string>
#include <string_view>

namespace shim {

// The whole page, with its style and scripts, around the JSON of page_json() and
// PageTimeline::json().
std::string html_page(std::string_view report_json, std::string_view timeline_json);

}  // namespace shim
