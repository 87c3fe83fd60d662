shim_layer(harvest shim_abi shim_host shim_tags ${CMAKE_DL_LIBS})
target_compile_definitions(shim_harvest PRIVATE
                           SHIM_PLUGIN_FILE="libshimobserve-publisher-${PROJECT_VERSION}.so")
