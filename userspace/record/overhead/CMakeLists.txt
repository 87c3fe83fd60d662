shim_layer(overhead shim_host)
