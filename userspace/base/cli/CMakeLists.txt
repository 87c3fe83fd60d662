shim_layer(cli shim_base boost_program_options)
target_compile_definitions(shim_cli PRIVATE SHIM_VERSION="${PROJECT_VERSION}")
