#include "record/doctor/doctor.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "record/doctor/machine_checks.hpp"
#include "record/publisher/publisher.hpp"
#include "record/publisher/words.hpp"
#include "system/host/host_info.hpp"

namespace shim {
namespace {

// Opening a route is not proof: our own syscalls must show up in the ring that we have mapped.
Check check_route(Source source) {
  constexpr int kCalls = 20;
  const std::string name(name_of(source));
  try {
    const int cpu = allowed_cpus().front();
    pin_this_thread({cpu});
    const auto publisher = open_publisher(source, {.cpus = {cpu}});
    const std::uint64_t before = load_word(publisher->words(cpu).head);
    for (int call = 0; call < kCalls; ++call) static_cast<void>(getppid());
    const std::uint64_t published = load_word(publisher->words(cpu).head) - before;
    if (published < sizeof(shim_record) * 2 * kCalls) {
      return {name, Check::Status::no, "it opens, but missed the syscalls of a test",
              "use another --source, and report this with the kernel's version"};
    }
    return {name, Check::Status::ok, fmt::format("it recorded a test's syscalls on CPU {}", cpu)};
  } catch (const Error& error) {
    return {name, Check::Status::no, error.cause(), error.remedy()};
  }
}

}  // namespace

Diagnosis diagnose() {
  RecordingInfo host;
  describe_host(host);
  Diagnosis diagnosis{.kernel = host.kernel, .cpu_model = host.cpu_model};
  const std::string root = "/";
  diagnosis.checks.push_back(check_privilege(root));

  // In the order in which --source auto tries them.
  for (const Source source : {Source::devmem, Source::device, Source::bpf}) {
    const Check& check = diagnosis.checks.emplace_back(check_route(source));
    if (check.status == Check::Status::ok && diagnosis.source.empty())
      diagnosis.source = check.name;
  }

  const PmuSelfTest pmu = run_pmu_self_test();
  pin_this_thread(inherited_cpus());
  const Topology topology = read_topology(root);
  diagnosis.checks.insert(
      diagnosis.checks.end(),
      {check_lockdown(root), check_perf_event_paranoid(root), check_pmu(pmu), check_rdpmc(pmu),
       check_nmi_watchdog(root), check_smt(topology), check_cpus(topology), check_clock(root)});
  return diagnosis;
}

}  // namespace shim
