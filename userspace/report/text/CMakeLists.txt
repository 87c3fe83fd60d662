shim_layer(text shim_analysis shim_formats)
