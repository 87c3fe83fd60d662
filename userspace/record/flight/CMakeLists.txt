shim_layer(flight shim_analysis shim_tags shim_host shim_formats)
