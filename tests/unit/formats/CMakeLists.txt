shim_unit_test(formats shim_formats)
