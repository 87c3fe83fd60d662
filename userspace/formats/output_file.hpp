#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/unique_fd.hpp"

namespace shim {

// When an output takes the place of an earlier file. A pipe or a device is always written at once.
enum class Replace : std::uint8_t {
  at_start,    // for a live recording, which can be read while it grows and survives a kill
  on_success,  // the bytes go to a draft, and commit() renames that
};

// Whether a file is created for its owner alone, until make_public() or make_private() decides.
enum class Secrets : std::uint8_t { none, possible };

// Where a tool's output goes. It holds only whole records, even after a failed write.
//
// A regular file is locked with flock(), so that a second writer is refused. A file that is created
// under sudo belongs to the user who ran sudo.
class OutputFile {
 public:
  // How many bytes at the front of a partly written block are whole records.
  using WholePrefix = std::size_t (*)(std::string_view written);

  // "-" is standard output. What the file holds stays until start(), or until commit().
  explicit OutputFile(std::string path, Replace replace = Replace::at_start,
                      Secrets secrets = Secrets::none);
  // A draft of the side file `path`, with the owner and mode of `main`. It needs no start(), and
  // may still be appended to after commit().
  OutputFile(std::string path, const OutputFile& main, Secrets secrets);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void start();
  // Throws if it cannot write everything, or if the file has been deleted, replaced or truncated.
  // After that it does nothing. Without `whole_prefix`, the block is one record.
  void append(std::string_view block, WholePrefix whole_prefix = nullptr);
  // Gives a draft its name. For any other file, checks once more that it is in place.
  void commit();

  // If so, the names that are written must be printable().
  [[nodiscard]] bool is_terminal() const noexcept { return ::isatty(fd_.get()) != 0; }

  void make_private();
  // Does nothing after make_private().
  void make_public();

  // Copies what was written to a new file. False if that fails.
  [[nodiscard]] bool copy_to(const std::string& path) const;

  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  // False for a pipe, a device and an inherited descriptor.
  [[nodiscard]] bool can_have_side_files() const noexcept { return is_named_file_; }
  [[nodiscard]] bool is_draft() const noexcept { return is_draft_; }
  [[nodiscard]] bool failed() const noexcept { return failed_; }
  // Where the contents were saved when the file was found deleted or replaced, if they were.
  [[nodiscard]] const std::string& rescue_path() const noexcept { return rescue_path_; }
  [[nodiscard]] std::int64_t bytes_written() const noexcept { return bytes_written_; }

 private:
  void open_in_place(mode_t mode);
  void open_replacement(mode_t mode);
  void open_draft(mode_t mode);
  void copy_access_of(const struct stat& model, mode_t mode, Secrets secrets);
  void check_in_place();
  [[nodiscard]] std::string rescue();
  void take_back(std::size_t bytes) const;
  [[nodiscard]] std::string name() const;

  std::string path_;
  std::string final_path_;  // of a draft: path_ with its symbolic links followed
  std::string draft_path_;  // empty while the draft has no name
  std::string rescue_path_;
  UniqueFd fd_;
  UniqueFd earlier_;  // holds the lock on the file that a draft will replace
  struct stat status_ {};
  mode_t public_mode_ = 0;
  std::int64_t bytes_written_ = 0;
  std::int64_t checked_ns_ = 0;
  bool is_named_file_ = false;
  bool is_draft_ = false;
  bool created_ = false;
  bool started_ = false;
  bool failed_ = false;
  bool undecided_ = false;  // created for its owner alone, and may yet get public_mode_
  bool private_ = false;
};

// Throws Error if another process is writing the file through an OutputFile.
void refuse_if_being_written(const std::string& path);

// Under sudo, hands a file or folder that this process has just created to the user who ran sudo.
void give_to_sudo_caller(int fd);

}  // namespace shim
