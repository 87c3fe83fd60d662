shim_layer(perfetto shim_formats shim_analysis)
