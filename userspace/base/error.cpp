#include "base/error.hpp"

#include <system_error>
#include <utility>

#include "base/limits.hpp"

namespace shim {

Error::Error(std::string cause, std::string remedy, Kind kind)
    : std::runtime_error(remedy.empty() ? cause : cause + "; " + remedy),
      cause_(std::move(cause)),
      remedy_(std::move(remedy)),
      kind_(kind) {}

Error usage_error(std::string cause, std::string remedy) {
  return {std::move(cause), std::move(remedy), Error::Kind::usage};
}

Error os_error(std::string_view action, std::string remedy, int code) {
  // Any call can fail in these ways, and the caller's remedy is for something else.
  if (code == EMFILE) remedy = descriptor_remedy();
  if (code == ENFILE) remedy = "close some files, or raise the sysctl fs.file-max";
  if (code == ENOMEM) remedy = memory_remedy();
  return {std::string(action) + ": " + std::generic_category().message(code), std::move(remedy)};
}

}  // namespace shim
