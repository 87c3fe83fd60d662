#include "formats/writer.hpp"

#include "formats/csv/csv_writer.hpp"
#include "formats/shim/shim_writer.hpp"

namespace shim {

std::unique_ptr<RowSink> open_writer(const std::string& path) {
  if (path.ends_with(".shim")) return std::make_unique<ShimWriter>(path);
  return std::make_unique<CsvWriter>(path);
}

}  // namespace shim
