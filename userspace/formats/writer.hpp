#pragma once

#include <memory>
#include <string>

#include "model/row_sink.hpp"

namespace shim {

// A sink that writes `path`: a .shim file if it is named so, else CSV with PATH.json beside it.
// "-" is CSV on standard output. Only a regular file gets the sidecar.
//
// The file is opened here, so that an unwritable path fails early, but emptied only by begin().
// A file that was created and never begun is removed again. Rows reach the file within a second
// if advance() is called. When a write fails, the sink throws Error, leaves a file that ends on a
// whole row, and ignores whatever follows. The caller ignores SIGPIPE and SIGXFSZ.
std::unique_ptr<RowSink> open_writer(const std::string& path);

}  // namespace shim
