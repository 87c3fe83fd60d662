#pragma once

#include <memory>

#include "formats/input_file.hpp"
#include "formats/row_source.hpp"

namespace shim {

// Whether a chunk begins near the front, so that a file with a damaged start is still known.
bool looks_like_shim(const InputFile& file);

bool is_shim_version1(const InputFile& file);

// The rows and side entries of every good chunk. Throws Error if there is none.
std::unique_ptr<RowSource> open_shim_source(const InputFile& file, NameTable& names);

}  // namespace shim
