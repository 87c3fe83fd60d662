#include "formats/csv/csv_encoding.hpp"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/error.hpp"

namespace shim {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kTextBlockBytes = std::size_t{256} << 10;
// What Excel's plain "CSV" is in western locales. ICU tells the single-byte encodings apart by the
// language of the text, and a table of numbers has none.
constexpr std::string_view kSingleByteEncoding = "windows-1252";

void refuse_other_formats(const std::string& name, std::string_view front) {
  if (front.empty()) throw Error(name + " is empty", "record again with shimobserve -o FILE");
  if (front.starts_with("PK\3\4") || front.starts_with("\xd0\xcf\x11\xe0")) {
    throw Error(name + " is a workbook or a zip archive", "save or unpack it as CSV");
  }
  for (const auto magic : {"\x1f\x8b"sv, "\x28\xb5\x2f\xfd"sv, "\3757zX"sv}) {
    if (front.starts_with(magic)) throw Error(name + " is compressed", "unpack it first");
  }
}

// The detector takes a sample. This is the first block that is not plain ASCII, if there is one,
// with one more after it so that the sample does not end inside its only other character.
std::string telling_sample(const InputFile& file) {
  for (std::uint64_t offset = 0; offset < file.size(); offset += kTextBlockBytes) {
    const std::string block = file.read_at(offset, kTextBlockBytes);
    if (std::ranges::any_of(block, [](signed char byte) { return byte <= 0; })) {
      return file.read_at(offset, 2 * kTextBlockBytes);
    }
  }
  return {};
}

std::string detect_encoding(std::string_view sample) {
  constexpr std::int32_t kNoEvidence = 10;  // the confidence that ICU has in UTF-16 for any bytes
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), sample.data(), static_cast<std::int32_t>(sample.size()),
                 &status);
  std::int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  for (const UCharsetMatch* match : std::span(matches, count)) {
    std::string name = ucsdet_getName(match, &status);
    if (name.starts_with("UTF-") && ucsdet_getConfidence(match, &status) > kNoEvidence) return name;
  }
  return std::string(kSingleByteEncoding);
}

InputFile converted_copy(const InputFile& file, const std::string& encoding) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer from(ucnv_open(encoding.c_str(), &status));
  const icu::LocalUConverterPointer to(ucnv_open("UTF-8", &status));
  ucnv_setToUCallBack(from.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  std::array<UChar, 1024> pivot{};
  UChar* pivot_read = pivot.data();
  UChar* pivot_written = pivot.data();
  std::string converted(4 * kTextBlockBytes, '\0');
  InputFile copy = InputFile::temporary(file.name());
  for (std::uint64_t offset = 0; offset < file.size(); offset += kTextBlockBytes) {
    const std::string block = file.read_at(offset, kTextBlockBytes);
    const char* source = block.data();
    char* target = converted.data();
    // Never flushed: a file that is truncated inside a character loses just that character.
    ucnv_convertEx(to.getAlias(), from.getAlias(), &target, target + converted.size(), &source,
                   source + block.size(), pivot.data(), &pivot_read, &pivot_written,
                   pivot.data() + pivot.size(), 0, 0, &status);
    if (U_FAILURE(status) != 0) {
      throw Error(file.name() + " begins as " + encoding + " but cannot be read as such",
                  "save it as CSV in UTF-8");
    }
    copy.append({converted.data(), target});
  }
  return copy;
}

}  // namespace

InputFile as_utf8_text(InputFile file, std::vector<std::string>& assumptions) {
  refuse_other_formats(file.name(), file.read_at(0, 4));
  const std::string sample = telling_sample(file);
  const std::string encoding = sample.empty() ? "UTF-8" : detect_encoding(sample);
  if (encoding == "UTF-8") return file;
  if (encoding == kSingleByteEncoding) {
    assumptions.push_back(file.name() + " is not UTF-8, and is read as Windows-1252");
  }
  return converted_copy(file, encoding);
}

}  // namespace shim
