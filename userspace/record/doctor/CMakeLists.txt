shim_layer(doctor shim_host shim_pmu shim_publisher)
