shim_layer(flight shim_tags shim_host shim_formats)
