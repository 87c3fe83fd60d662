shim_layer(numa shim_meter shim_host numa)
