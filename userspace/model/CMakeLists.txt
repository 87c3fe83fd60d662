shim_layer(model shim_base)
