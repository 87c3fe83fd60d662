#include "formats/csv/csv_encoding.hpp"

#include <iconv.h>

#include <cstdint>

#include "base/error.hpp"

namespace shim {
namespace {

using namespace std::string_view_literals;

class ToUtf8 {
 public:
  explicit ToUtf8(const char* encoding) : converter_(::iconv_open("UTF-8", encoding)) {}
  ToUtf8(const ToUtf8&) = delete;
  ToUtf8& operator=(const ToUtf8&) = delete;
  ~ToUtf8() {
    if (available()) ::iconv_close(converter_);
  }

  // Leaves in `text` a last character that is not whole. Nothing if the text is malformed.
  std::optional<std::string> convert(std::string& text) {
    if (!available()) return std::nullopt;
    std::string converted(3 * text.size(), '\0');
    char* from = text.data();
    char* to = converted.data();
    std::size_t unread = text.size();
    std::size_t room = converted.size();
    if (::iconv(converter_, &from, &unread, &to, &room) == SIZE_MAX && errno != EINVAL) {
      return std::nullopt;
    }
    text.erase(0, text.size() - unread);
    converted.resize(converted.size() - room);
    return converted;
  }

 private:
  [[nodiscard]] bool available() const { return reinterpret_cast<std::intptr_t>(converter_) != -1; }

  iconv_t converter_;
};

const char* wide_encoding(std::string_view front) {
  if (front.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (front.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (front.starts_with("\xff\xfe")) return "UTF-16LE";
  if (front.starts_with("\xfe\xff")) return "UTF-16BE";
  if (front.size() < 4) return nullptr;
  // Without a mark, ASCII in UTF-16 has a zero in every other byte.
  if (front[0] != 0 && front[1] == 0 && front[2] != 0 && front[3] == 0) return "UTF-16LE";
  if (front[0] == 0 && front[1] != 0 && front[2] == 0 && front[3] != 0) return "UTF-16BE";
  return nullptr;
}

void refuse_other_formats(const std::string& name, std::string_view front) {
  if (front.empty()) throw Error(name + " is empty", "record again with shimobserve -o FILE");
  if (front.starts_with("PK\3\4") || front.starts_with("\xd0\xcf\x11\xe0")) {
    throw Error(name + " is a workbook or a zip archive", "save or unpack it as CSV");
  }
  for (const auto magic : {"\x1f\x8b"sv, "\x28\xb5\x2f\xfd"sv, "\3757zX"sv}) {
    if (front.starts_with(magic)) throw Error(name + " is compressed", "unpack it first");
  }
}

}  // namespace

InputFile as_utf8_text(InputFile file) {
  const std::string front = file.read_at(0, 4);
  refuse_other_formats(file.name(), front);
  const char* encoding = wide_encoding(front);
  if (encoding == nullptr) return file;

  constexpr std::size_t kBlockBytes = std::size_t{256} << 10;
  ToUtf8 converter(encoding);
  InputFile copy = InputFile::temporary(file.name());
  std::string pending;
  for (std::uint64_t offset = 0; offset < file.size(); offset += kBlockBytes) {
    pending += file.read_at(offset, kBlockBytes);
    const auto text = converter.convert(pending);
    if (!text) {
      throw Error(file.name() + " begins as " + encoding + " but cannot be read as such",
                  "save it as CSV in UTF-8");
    }
    copy.append(*text);
  }
  return copy;
}

std::optional<std::string> from_windows_1252(std::string_view text) {
  std::string pending(text);
  return ToUtf8("WINDOWS-1252").convert(pending);
}

}  // namespace shim
