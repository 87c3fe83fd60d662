// grown_recorder IN OUT: copies a recording. If no row has a depth yet, it is the producer of
// everything that CMakeLists.txt has added to the model.
#include <cstdio>

#include "base/error.hpp"
#include "formats/reader.hpp"
#include "formats/writer.hpp"

namespace shim {
namespace {

class Producer final : public RowSink {
 public:
  explicit Producer(RowSink& next) : next_(next) {}

  void begin(const RecordingInfo& info, const NameTable& names) override {
    next_.begin(info, names);
  }
  void add(const SideEntry& entry) override { next_.add(entry); }
  void finish(const RecordingInfo& info) override { next_.finish(info); }

  void write(const Row& row) override {
    Row grown = row;
    if (row.depth == kUnknown) {
      grown.depth = row.duration_ns % 7;
      if (++rows_ == 3) add_entries(row.end_ns());
    }
    next_.write(grown);
  }

 private:
  void add_entries(std::int64_t now_ns) {
    next_.add(Lock{now_ns, "/run/a.lock"});
    next_.add(Wakeup{.time_ns = now_ns, .tid = 4242, .sleep = Sleep::parked});
    next_.add(Annotation{.start_ns = now_ns, .kind = AnnotationKind::frozen, .tid = 4242});
  }

  RowSink& next_;
  int rows_ = 0;
};

}  // namespace
}  // namespace shim

int main(int count, char** arguments) {
  if (count != 3) return 2;
  try {
    const auto writer = shim::open_writer(arguments[2]);
    shim::Producer producer(*writer);
    shim::Reader(arguments[1]).read(producer);
  } catch (const shim::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  return 0;
}
