#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/output_file.hpp"
#include "model/row_sink.hpp"

namespace shim {

// A sink that writes `path`: a .shim file if it is named so, else CSV with its side files beside
// it.
// "-" is CSV on standard output. Only a regular file gets side files.
//
// The file is opened here, so that an unwritable path fails early. An earlier file is replaced by
// begin(), or with Replace::on_success by finish(). A file that was created and never begun is
// removed again. Rows reach the file within a second if advance() is called. When a write fails,
// the sink throws Error, leaves a file that ends on a whole row, and ignores whatever follows. The
// caller ignores SIGPIPE and SIGXFSZ.
std::unique_ptr<RowSink> open_writer(const std::string& path, Replace replace = Replace::at_start);

// What is added to a CSV file's path to name each file that may lie beside it.
std::vector<std::string> side_file_suffixes();

// Renames a recording and its side files. False if there is none.
bool rename_recording(const std::string& from, const std::string& to);

}  // namespace shim
