shim_layer(formats shim_model zstd z)
shim_add_folders(.)
