shim_layer(base fmt)
shim_add_folders(.)
