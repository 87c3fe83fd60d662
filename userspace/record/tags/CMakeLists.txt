shim_layer(tags shim_model shim_host Threads::Threads)
target_include_directories(shim_tags PUBLIC ${PROJECT_SOURCE_DIR}/userspace/include)
