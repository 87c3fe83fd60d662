#include "formats/output_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace shim {
namespace {

// These stand for a descriptor, which may well be a regular file in some other folder.
bool names_descriptor(std::string_view path) {
  return path == "-" || path == "/dev/stdout" || path == "/dev/stderr" ||
         path.starts_with("/dev/fd/") || path.starts_with("/proc/");
}

const char* remedy_for_write(int code) {
  switch (code) {
    case EPIPE:
      return "the program that read it has ended";
    case EFBIG:
      return "the rows written so far are readable; raise the file size limit (ulimit -f)";
    default:
      return "the rows written so far are readable; free some space or write elsewhere with -o";
  }
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_ == "-") {
    fd_.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  } else {
    constexpr int kFlags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
    fd_.reset(::open(path_.c_str(), kFlags | O_EXCL, 0666));
    created_ = static_cast<bool>(fd_);
    if (!fd_ && errno == EEXIST) fd_.reset(::open(path_.c_str(), kFlags, 0666));
  }
  struct stat status {};
  if (!fd_ || ::fstat(fd_.get(), &status) != 0) {
    const int code = errno;
    throw os_error("cannot write " + name(), "name a file in a folder that you can write to", code);
  }
  mode_ = status.st_mode;
}

OutputFile::~OutputFile() {
  if (created_ && !started_) ::unlink(path_.c_str());
}

void OutputFile::start() {
  started_ = true;
  if (S_ISREG(mode_) && path_ != "-" && ::ftruncate(fd_.get(), 0) != 0) {
    const int code = errno;
    throw os_error("cannot empty " + name(), "write elsewhere with -o", code);
  }
}

void OutputFile::append(std::string_view block, WholePrefix whole_prefix) {
  for (std::size_t done = 0; !failed_ && done < block.size();) {
    const ssize_t written = ::write(fd_.get(), block.data() + done, block.size() - done);
    const int code = errno;
    if (written >= 0) {
      done += written;
      bytes_written_ += written;
    } else if (code == EAGAIN) {  // an inherited descriptor can be non-blocking
      pollfd writable{fd_.get(), POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (code != EINTR) {
      failed_ = true;
      take_back(done - (whole_prefix != nullptr ? whole_prefix(block.substr(0, done)) : 0));
      throw os_error("cannot write " + name(), remedy_for_write(code), code);
    }
  }
}

void OutputFile::take_back(std::size_t bytes) const {
  if (bytes == 0 || !S_ISREG(mode_)) return;
  const off_t end = ::lseek(fd_.get(), -static_cast<off_t>(bytes), SEEK_CUR);
  // If this fails too, readers still report the torn record as a cut.
  [[maybe_unused]] const int status = ::ftruncate(fd_.get(), end);
}

void OutputFile::write_beside(std::string_view suffix, std::string_view contents) const {
  if (!S_ISREG(mode_) || names_descriptor(path_)) return;
  const std::string target = path_ + std::string(suffix);
  std::string draft = target + ".XXXXXX";
  const UniqueFd file(::mkostemp(draft.data(), O_CLOEXEC));
  if (file && write_all(file.get(), contents)) {
    ::fchmod(file.get(), mode_ & 0666);  // some file systems have no modes
    if (::rename(draft.c_str(), target.c_str()) == 0) return;
  }
  const int code = errno;
  if (file) ::unlink(draft.c_str());
  throw os_error("cannot write " + printable(target),
                 "use a folder that you can write to and that has free space", code);
}

std::string OutputFile::name() const {
  return path_ == "-" ? "to standard output" : printable(path_);
}

}  // namespace shim
