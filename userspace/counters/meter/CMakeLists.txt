shim_layer(meter shim_pmu)
