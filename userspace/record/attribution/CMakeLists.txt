shim_layer(attribution shim_model shim_abi)
