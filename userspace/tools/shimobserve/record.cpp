#include "tools/shimobserve/record.hpp"

#include <unistd.h>

#include "formats/writer.hpp"
#include "model/tee.hpp"
#include "record/session/session.hpp"
#include "report/top/top_view.hpp"
#include "tools/shimobserve/stages.hpp"
#include "tools/shimobserve/target.hpp"
#include "tools/shimobserve/terminal_output.hpp"

namespace shim {
namespace {

int record_with_top(const RecordRequest& request) {
  Target target(request, false);
  const std::unique_ptr<RowSink> file = request.output ? open_writer(*request.output) : nullptr;
  Stages stages(request);
  Session session(request.options, {say, warn});
  bool quit = false;
  TopView view(session, [&] { quit = true; });
  std::optional<Tee> both;
  RowSink& sink = file ? static_cast<RowSink&>(both.emplace(*file, view)) : view;

  stages.run(session, sink,
             {.started = [&] { target.start(); },
              .should_stop = [&] { return quit || target.is_over(); }});
  return target.finish();
}

Session::Control following(Target& target) {
  return {.started = [&] { target.start(); },
          .should_stop = [&] { return target.is_over(); },
          .may_doze = [&] { return !target.ends_within(Session::kDozeNs); }};
}

int record_stalls(const RecordRequest& request) {
  Target target(request, false);
  Stages stages(request);
  Session session(request.options, {say, warn});
  stages.run(session, *stages.flight_recorder(), following(target));
  return target.finish();
}

}  // namespace

int record(const RecordRequest& request) {
  if (request.top) return record_with_top(request);
  if (request.application.flight) return record_stalls(request);
  const bool default_file = !request.output && ::isatty(STDOUT_FILENO) != 0;
  const std::string path = request.output.value_or(default_file ? kDefaultOutput : "-");
  Target target(request, path == "-");
  std::unique_ptr<RowSink> file = default_file ? nullptr : open_writer(path);

  Stages stages(request);
  Session session(request.options, {say, warn});
  // Only now that there will be a new one.
  if (default_file) {
    keep_earlier_output();
    file = open_writer(path);
  }
  TerminalOutput terminal(*file, path);
  RowSink& sink = path != "-" && ::isatty(STDERR_FILENO) != 0 ? terminal : *file;

  stages.run(session, sink, following(target));
  return target.finish();
}

}  // namespace shim
