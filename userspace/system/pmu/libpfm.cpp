#include "system/pmu/libpfm.hpp"

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <strings.h>

namespace shim {
namespace {

struct PfmLibrary {
  decltype(&pfm_initialize) initialize = nullptr;
  decltype(&pfm_strerror) describe = nullptr;
  decltype(&pfm_get_os_event_encoding) encode = nullptr;
  decltype(&pfm_get_pmu_info) pmu_info = nullptr;
  decltype(&pfm_get_event_info) event_info = nullptr;
  decltype(&pfm_get_event_attr_info) attribute_info = nullptr;
  decltype(&pfm_get_event_next) next_event = nullptr;
};

template <typename Function>
bool bind_symbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(library, name));
  return function != nullptr;
}

std::optional<PfmLibrary> load_pfm() {
  void* library = ::dlopen("libpfm.so.4", RTLD_NOW | RTLD_LOCAL);
  PfmLibrary pfm;
  const bool ready = library != nullptr && bind_symbol(library, "pfm_initialize", pfm.initialize) &&
                     bind_symbol(library, "pfm_strerror", pfm.describe) &&
                     bind_symbol(library, "pfm_get_os_event_encoding", pfm.encode) &&
                     bind_symbol(library, "pfm_get_pmu_info", pfm.pmu_info) &&
                     bind_symbol(library, "pfm_get_event_info", pfm.event_info) &&
                     bind_symbol(library, "pfm_get_event_attr_info", pfm.attribute_info) &&
                     bind_symbol(library, "pfm_get_event_next", pfm.next_event) &&
                     pfm.initialize() == PFM_SUCCESS;
  return ready ? std::optional(pfm) : std::nullopt;
}

const PfmLibrary* pfm_library() {
  static const std::optional<PfmLibrary> library = load_pfm();
  return library ? &*library : nullptr;
}

// Visits the events of every PMU that libpfm has tables for, present or not.
template <typename Visit>
void for_each_pfm_event(const PfmLibrary& pfm, Visit visit) {
  // The installed library may know more PMUs than the header that we were built with.
  for (int id = PFM_PMU_NONE; id < 2 * PFM_PMU_MAX; ++id) {
    pfm_pmu_info_t pmu{.size = sizeof pmu};
    if (pfm.pmu_info(static_cast<pfm_pmu_t>(id), &pmu) != PFM_SUCCESS) continue;
    for (int index = pmu.first_event; index != -1; index = pfm.next_event(index)) {
      pfm_event_info_t event{.size = sizeof event};
      if (pfm.event_info(index, PFM_OS_NONE, &event) == PFM_SUCCESS) visit(pmu, event);
    }
  }
}

// For a name that did not encode: whether it belongs to some other CPU.
PfmLookup look_on_other_cpus(const PfmLibrary& pfm, const std::string& name) {
  const std::size_t prefix = name.find("::");
  const std::string rest = prefix == std::string::npos ? name : name.substr(prefix + 2);
  const std::string bare = rest.substr(0, rest.find_first_of(":."));
  PfmLookup found;
  for_each_pfm_event(pfm, [&](const pfm_pmu_info_t& pmu, const pfm_event_info_t& event) {
    if (pmu.is_present || ::strcasecmp(event.name, bare.c_str()) != 0) return;
    if (prefix != std::string::npos &&
        ::strcasecmp(pmu.name, name.substr(0, prefix).c_str()) != 0) {
      return;
    }
    found = {.outcome = PfmLookup::Outcome::other_cpu, .detail = pmu.desc};
  });
  return found;
}

PfmLookup describe_encoded(const PfmLibrary& pfm, int index, const perf_event_attr& attr) {
  pfm_event_info_t event{.size = sizeof event};
  pfm_pmu_info_t pmu{.size = sizeof pmu};
  if (pfm.event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS ||
      pfm.pmu_info(event.pmu, &pmu) != PFM_SUCCESS) {
    return {};
  }
  // LIBPFM_ENCODE_INACTIVE encodes other CPUs' events, whose codes mean something else here.
  if (!pmu.is_present) return {.outcome = PfmLookup::Outcome::other_cpu, .detail = pmu.desc};
  if (pmu.type == PFM_PMU_TYPE_UNCORE) {
    return {.outcome = PfmLookup::Outcome::uncore, .detail = pmu.name};
  }
  const bool on_core = attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_TRACEPOINT;
  PfmLookup found{.outcome = PfmLookup::Outcome::encoded,
                  .encoding = {attr.type, attr.config, attr.config1, attr.config2, on_core}};
  if (attr.exclude_kernel != attr.exclude_user) {
    found.levels = attr.exclude_kernel ? Levels::user : Levels::kernel;
  }
  return found;
}

}  // namespace

bool pfm_is_installed() { return pfm_library() != nullptr; }

PfmLookup pfm_look_up(const std::string& name) {
  const PfmLibrary* pfm = pfm_library();
  if (pfm == nullptr) return {};
  perf_event_attr attr{.size = sizeof attr};
  pfm_perf_encode_arg_t request{.attr = &attr, .size = sizeof request};
  const int code = pfm->encode(name.c_str(), PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
  if (code == PFM_SUCCESS) return describe_encoded(*pfm, request.idx, attr);
  if (code == PFM_ERR_NOTFOUND || code == PFM_ERR_NOTSUPP) return look_on_other_cpus(*pfm, name);
  return {.outcome = PfmLookup::Outcome::malformed, .detail = pfm->describe(code)};
}

std::vector<PfmEvent> pfm_events() {
  std::vector<PfmEvent> events;
  const PfmLibrary* pfm = pfm_library();
  if (pfm == nullptr) return events;
  for_each_pfm_event(*pfm, [&](const pfm_pmu_info_t& pmu, const pfm_event_info_t& event) {
    if (!pmu.is_present || pmu.type != PFM_PMU_TYPE_CORE) return;
    events.push_back({event.name, event.desc});
    for (int i = 0; i < event.nattrs; ++i) {
      pfm_event_attr_info_t attribute{.size = sizeof attribute};
      if (pfm->attribute_info(event.idx, i, PFM_OS_NONE, &attribute) == PFM_SUCCESS &&
          attribute.type == PFM_ATTR_UMASK) {
        events.back().masks.emplace_back(attribute.name);
      }
    }
  });
  return events;
}

}  // namespace shim
