#include "record/doctor/diagnosis_report.hpp"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "base/text_table.hpp"

namespace shim {
namespace {

std::string status_word(Check::Status status) {
  constexpr std::array kWords = {"ok", "note", "no"};
  return kWords.at(static_cast<std::size_t>(status));
}

nlohmann::ordered_json text_or_null(const std::string& text) {
  if (text.empty()) return nullptr;
  return valid_utf8(text);
}

}  // namespace

std::string render_diagnosis(const Diagnosis& diagnosis) {
  const TextTable::Heading plain{"", TextTable::Align::left};
  TextTable table({plain, plain, plain});
  for (const Check& check : diagnosis.checks) {
    table.add_row({status_word(check.status), check.name, check.finding});
    if (!check.remedy.empty()) table.add_row({"", "", "fix: " + check.remedy});
  }
  const std::string verdict =
      diagnosis.source.empty()
          ? "shimobserve cannot record here: no route works."
          : fmt::format("shimobserve can record here, through the {} route.", diagnosis.source);
  return fmt::format("Linux {} on {}\n\n{}\n{}\n", printable(diagnosis.kernel),
                     printable(diagnosis.cpu_model), table.render(), verdict);
}

std::string render_diagnosis_json(const Diagnosis& diagnosis) {
  nlohmann::ordered_json checks = nlohmann::ordered_json::array();
  for (const Check& check : diagnosis.checks) {
    checks.push_back({{"name", check.name},
                      {"status", status_word(check.status)},
                      {"finding", text_or_null(check.finding)},
                      {"remedy", text_or_null(check.remedy)}});
  }
  const nlohmann::ordered_json whole = {{"kernel", text_or_null(diagnosis.kernel)},
                                        {"cpu_model", text_or_null(diagnosis.cpu_model)},
                                        {"can_record", !diagnosis.source.empty()},
                                        {"source", text_or_null(diagnosis.source)},
                                        {"checks", checks}};
  return whole.dump(2) + "\n";
}

}  // namespace shim
