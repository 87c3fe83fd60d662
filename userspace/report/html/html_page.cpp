#include "report/html/html_page.hpp"

namespace shim {
namespace {

constexpr std::string_view kPageTemplate =
#include "page.inc"
    ;

// '<' occurs in JSON only within strings. Escaped, no name can close the script element.
void append_script_data(std::string& page, std::string_view json) {
  for (std::size_t at = 0; (at = json.find('<')) != std::string_view::npos;) {
    page.append(json.substr(0, at)).append("\\u003c");
    json.remove_prefix(at + 1);
  }
  page.append(json);
}

}  // namespace

std::string html_page(std::string_view report_json, std::string_view timeline_json) {
  constexpr std::string_view kMarker = "RECORDING_DATA";
  const std::size_t marker = kPageTemplate.find(kMarker);
  std::string page(kPageTemplate.substr(0, marker));
  page += R"({"report":)";
  append_script_data(page, report_json);
  page += R"(,"timeline":)";
  append_script_data(page, timeline_json);
  return page.append("}").append(kPageTemplate.substr(marker + kMarker.size()));
}

}  // namespace shim
