#pragma once

#include <string>

#include "record/doctor/check.hpp"

namespace shim {

std::string render_diagnosis(const Diagnosis& diagnosis);
std::string render_diagnosis_json(const Diagnosis& diagnosis);

}  // namespace shim
