#include "formats/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace shim {
namespace {

constexpr const char* kNameARecording = "name a CSV or .shim file that shimobserve wrote";
constexpr const char* kMoveTmpdir = "set TMPDIR to a folder with enough free space";

InputFile copy_of_pipe(int fd, const std::string& name) {
  InputFile copy = InputFile::temporary(name);
  std::string block(std::size_t{64} << 10, '\0');
  for (;;) {
    const ssize_t got = ::read(fd, block.data(), block.size());
    const int code = errno;
    if (got == 0) return copy;
    if (got > 0) copy.append({block.data(), static_cast<std::size_t>(got)});
    if (got < 0 && code != EINTR) throw os_error("cannot read " + name, kNameARecording, code);
  }
}

}  // namespace

InputFile InputFile::open(const std::string& path) {
  const std::string name = path == "-" ? "standard input" : printable(path);
  UniqueFd fd(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                          : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0) {
    const int code = errno;
    throw os_error("cannot read " + name,
                   code == EACCES ? "have its owner make it readable" : kNameARecording, code);
  }
  if (S_ISREG(status.st_mode)) {
    return {std::move(fd), static_cast<std::uint64_t>(status.st_size), name};
  }
  if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) return copy_of_pipe(fd.get(), name);
  throw Error(name + (S_ISDIR(status.st_mode) ? " is a folder" : " is a device"), kNameARecording);
}

InputFile InputFile::temporary(std::string name) {
  const char* folder = ::secure_getenv("TMPDIR");
  if (folder == nullptr || *folder == '\0') folder = "/tmp";
  std::string path = std::string(folder) + "/shim-XXXXXX";
  UniqueFd fd(::mkostemp(path.data(), O_CLOEXEC));
  if (!fd) {
    const int code = errno;
    throw os_error("cannot make a temporary file in " + printable(folder), kMoveTmpdir, code);
  }
  ::unlink(path.c_str());
  return {std::move(fd), 0, std::move(name)};
}

std::size_t InputFile::read_at(std::uint64_t offset, char* to, std::size_t bytes) const {
  bytes = std::min<std::uint64_t>(bytes, size_ - std::min(offset, size_));
  if (on_read_ && bytes != 0) on_read_(static_cast<double>(offset) / static_cast<double>(size_));
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t got =
        ::pread(fd_.get(), to + done, bytes - done, static_cast<off_t>(offset + done));
    const int code = errno;
    if (got == 0) throw Error(name_ + " shrank while it was being read", "try again");
    if (got > 0) done += got;
    if (got < 0 && code != EINTR) throw os_error("cannot read " + name_, "check the disk", code);
  }
  return bytes;
}

std::string InputFile::read_at(std::uint64_t offset, std::size_t bytes) const {
  std::string text(std::min<std::uint64_t>(bytes, size_), '\0');
  text.resize(read_at(offset, text.data(), text.size()));
  return text;
}

void InputFile::append(std::string_view bytes) {
  if (!write_all(fd_.get(), bytes)) throw os_error("cannot write a temporary file", kMoveTmpdir);
  size_ += bytes.size();
}

}  // namespace shim
