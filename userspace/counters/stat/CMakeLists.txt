shim_layer(stat shim_pmu shim_host shim_formats)
