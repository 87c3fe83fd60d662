#include "unit/formats/recordings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "formats/writer.hpp"

namespace shim::test {
namespace {

using namespace std::string_view_literals;

class RandomRows {
 public:
  RandomRows(NameTable& names, std::uint64_t seed) : names_(names), random_(seed) {}

  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  // Every length of number is as likely as another.
  std::int64_t of_up_to(int bits) { return random_() >> (63 - below(bits)); }
  template <typename Value>
  Value sometimes(std::type_identity_t<Value> value, Value otherwise) {
    return below(3) == 0 ? value : otherwise;
  }

  NameId name() {
    static constexpr std::array kPieces = {"a"sv, ","sv,     "\""sv,    "\n"sv,    "\r"sv, "="sv,
                                           "'"sv, " "sv,     ";"sv,     "\t"sv,    "\0"sv, "\xff"sv,
                                           "é"sv, "\\xff"sv, "\\x5c"sv, "\\x2d"sv, "\\"sv, "NA"sv};
    std::string name;
    for (auto pieces = below(4); pieces > 0; --pieces) name += kPieces[below(kPieces.size())];
    return names_.intern(name);
  }

  Row row(int cpu, std::int64_t start_ns, bool sampled) {
    Row row{.start_ns = start_ns, .duration_ns = 1 + of_up_to(24), .cpu = cpu};
    row.pid = sometimes(of_up_to(31), kNoId);
    row.tid = sometimes(100 * cpu + below(5), kNoId);
    row.comm = name();
    row.detail = name();
    row.state = static_cast<State>(below(kStateNames.size()));
    row.quality = static_cast<Quality>(below(kQualityNames.size()));
    row.end_reason = static_cast<EndReason>(below(kEndReasonNames.size()));
    row.resumed = below(2) == 0;
    row.call_start_ns = sometimes(start_ns - (row.resumed ? of_up_to(20) : 0), kUnknown);
    row.runq_ns = sometimes(of_up_to(60), kUnknown);
    row.waker_tid = sometimes(of_up_to(31), kNoId);
    row.waker_cpu = sometimes(below(4), kNoId);
    row.charged_tid = sometimes(of_up_to(31), kNoId);
    row.tag = sometimes(of_up_to(64), std::uint64_t{0});
    row.tag_name = sometimes(name(), kNoName);
    row.lost_events = sometimes(of_up_to(60), kUnknown);
    if (sampled) row.samples = of_up_to(32);
    if (sampled) row.cpc = sometimes(of_up_to(31), kNoId);
    return row;
  }

 private:
  NameTable& names_;
  std::mt19937_64 random_;
};

}  // namespace

void Recording::begin(const RecordingInfo& begun, const NameTable& their_names) {
  info = begun;
  their_names_ = &their_names;
  rows.clear();
}

void Recording::write(const Row& row) {
  Row own = row;
  for (NameId* id : {&own.comm, &own.detail, &own.tag_name}) {
    *id = names.intern((*their_names_)[*id]);
  }
  rows.push_back(own);
}

void Recording::play(RowSink& sink) const {
  sink.begin(info, names);
  for (std::size_t index = 0; index < rows.size(); ++index) sink.write(rows[index]);
  sink.finish(info);
}

void Recording::save(const std::string& path) const { play(*open_writer(path)); }

std::vector<std::string> Recording::lines() const {
  std::vector<std::string> lines;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    const Row row = rows[index];
    std::string& line = lines.emplace_back(fmt::format(
        "{} +{} cpu {} {}/{} [{}] {} [{}] {} {} resumed {} call {} runq {} by {} on {} charged {} "
        "tag {} [{}] lost {} samples {} cpc {}",
        row.start_ns, row.duration_ns, row.cpu, row.pid, row.tid, names[row.comm],
        name_of(row.state), names[row.detail], name_of(row.quality), name_of(row.end_reason),
        row.resumed, row.call_start_ns, row.runq_ns, row.waker_tid, row.waker_cpu, row.charged_tid,
        row.tag, names[row.tag_name], row.lost_events, row.samples, row.cpc));
    for (const std::int64_t value : row.values) line += fmt::format(" {}", value);
  }
  return lines;
}

void make_random(Recording& recording, std::uint64_t seed, std::size_t rows) {
  RandomRows random(recording.names, seed);
  RecordingInfo& info = recording.info;
  info = {.host = "host", .source = "bpf", .mode = static_cast<Mode>(random.below(2))};
  info.cpus = {0, 1, 2};
  info.start_ns = (1 << 20) + random.of_up_to(60);
  info.columns = {{"cycles", Column::Kind::counter, "publisher"},
                  {"cpu/event=0x3c,umask=0/", Column::Kind::counter, ""},
                  {"app.depth", Column::Kind::application, "application"}};
  info.columns.resize(random.below(4));
  info.complete = true;

  std::vector<Row> made;
  std::vector<std::int64_t> ends(info.cpus.size(), info.start_ns);
  while (made.size() < rows) {
    const auto end = std::ranges::min_element(ends);
    made.push_back(random.row(end - ends.begin(), *end, info.mode == Mode::sample));
    *end = made.back().end_ns();
  }
  info.end_ns = std::ranges::max(ends);
  std::ranges::sort(made, {}, [](const Row& row) { return std::pair(row.end_ns(), row.cpu); });
  std::vector<std::int64_t> values(info.columns.size());
  for (Row& row : made) {
    for (std::int64_t& value : values) value = random.sometimes(kUnknown, random.of_up_to(64));
    row.values = values;
    recording.rows.push_back(row);
  }
}

Reading read_back(const std::string& path) {
  Recording recording;
  ReadReport report = Reader(path).read_restarting([&]() -> RowSink& { return recording; });
  std::string notes = join(report.assumptions, "\n") + join(report.missing, "\n");
  return {recording.lines(), std::move(report), std::move(notes)};
}

std::string refusal_of(const std::string& path) {
  try {
    read_back(path);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

ScratchFolder::ScratchFolder() : path_("/tmp/shim-test-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) throw os_error("cannot make a folder", "");
}

ScratchFolder::~ScratchFolder() {
  for (const std::string& name : list_directory(path_)) ::unlink((*this / name).c_str());
  ::rmdir(path_.c_str());
}

std::string ScratchFolder::put(std::string_view name, std::string_view contents) const {
  std::ofstream(*this / name, std::ios::binary) << contents;
  return *this / name;
}

std::string contents_of(const std::string& path) { return read_file(path).value(); }

}  // namespace shim::test
