shim_add_folders(.)
