shim_layer(tasks shim_attribution shim_host Threads::Threads)
