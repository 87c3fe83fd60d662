shim_layer(top shim_cli shim_text)
