shim_layer(pmu shim_base Threads::Threads ${CMAKE_DL_LIBS})
# libpfm carries its own copy of the kernel's perf_event.h, which clashes with the real one.
target_compile_definitions(shim_pmu PRIVATE __PERFMON_PERF_EVENT_H__)
